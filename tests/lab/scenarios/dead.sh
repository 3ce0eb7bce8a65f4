# shellcheck shell=bash
# A control plane is off for good; --dead and a replacement restore three voters and finish the upgrade.
# lab: 3 2

lab create cp4 >/dev/null
lab stop cp1
plan <<'YAML'
version: 1.33.4
controlPlane: [{ name: cp1, replacement: cp4 }, cp2, cp3]
workers: [w1, w2]
YAML
within 60 kubectl get nodes
exits 3 apply
says 'blocker\[etcd-quorum\]: etcd member cp1 is unhealthy'
says 'blocker\[host-unreachable\]'
judged 1.33.4 cp1=cp4 -- apply --dead cp1
nothing_is_left
nodes_are_clean
