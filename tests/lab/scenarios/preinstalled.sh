# shellcheck shell=bash
# Machines made from an image take over every node; then a new revision rolls one pool again, once.
# lab: 1 2

cat >provision <<'SH'
#!/bin/sh
case $KUPGRADE_NODE in cp*) new=cp2 ;; *) new=w$((${KUPGRADE_NODE#w} + 2)) ;; esac
address=$(lab create "$new" "$KUPGRADE_TO")
key=$(cat "$LAB_DIR/$LAB_NAME/machines/$new/root/etc/ssh/ssh_host_ed25519_key.pub")
jq -nc --arg new "$new" --arg address "$address" --arg key "$key" '{name: $new, host: $address, nodeIP: $address, hostKey: $key}'
SH
chmod +x provision
cp "$LAB_DIR/$LAB_NAME/ssh/known_hosts" known_hosts
printf '%s\n' 'User ops' "IdentityFile $LAB_DIR/$LAB_NAME/ssh/id_ed25519" "UserKnownHostsFile $PWD/known_hosts" >ssh_config
plan <<'YAML'
version: 1.33.4
revision: one
strategy: replace
packages: { source: preinstalled }
ssh: { configFile: ssh_config }
controlPlane: [cp1]
workers:
  - { pool: odd, selector: topology.kubernetes.io/zone=zone-1 }
  - { pool: even, selector: topology.kubernetes.io/zone=zone-0 }
hooks:
  provision: ./provision
  destroy: lab destroy "$KUPGRADE_NODE"
YAML
judged 1.33.4 cp1=cp2 w1=w3 w2=w4 --changes={cp2,w3,w4}/kubelet/flags/node-ip -- apply

sed -i 's/revision: one/revision: two/' plan.yaml
judged 1.33.4 w3=w5 -- apply --limit odd
exits 0 apply --limit odd
says 'nothing to do'
same "revisions" "one one two" "$(kubectl get nodes -o 'jsonpath={.items[*].metadata.annotations.kupgrade/revision}')"
