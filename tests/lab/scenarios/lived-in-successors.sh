# shellcheck shell=bash
# New machines take over a lived-in cluster at each of two minors, and get its edits under their own names and addresses.
# lab: 1 2

lab live-in
cat >provision <<'SH'
#!/bin/sh
case $KUPGRADE_NODE in cp*) new=cp$((${KUPGRADE_NODE#cp} + 1)) ;; *) new=w$((${KUPGRADE_NODE#w} + 2)) ;; esac
jq -nc --arg new "$new" --arg address "$(lab create "$new")" '{name: $new, host: $address}'
SH
chmod +x provision
plan <<'YAML'
version: 1.34.3
via: [1.33.4]
strategy: replace
drift: keep
allow: [etcd-version]
controlPlane: [{ pool: control, selector: node-role.kubernetes.io/control-plane }]
workers: [{ pool: racks, selector: example.com/rack }]
hooks:
  provision: ./provision
  destroy: lab destroy "$KUPGRADE_NODE"
YAML

files() { on "$1" 'sha256sum /etc/kubernetes/{audit/policy,encryption/config}.yaml /etc/oidc/ca.crt'; }
files cp1 >before
watch_api_servers
judged 1.34.3 cp1=cp3 w1=w5 w2=w6 -- apply
api_servers_were_guarded 3
same "the machines" "cp3 w5 w6" "$(cd "$LAB_DIR/$LAB_NAME/machines" && echo *)"
same "the files that flags name" "$(<before)" "$(files cp3)"
edits_work cp3
nothing_is_left
nodes_are_clean
