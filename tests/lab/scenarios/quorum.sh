# shellcheck shell=bash
# A control plane dies mid-run, and the next is not reset; a worker dies after its reset.
# lab: 3 3

write_plan() {
  plan <<YAML
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2, w3]
$1
YAML
}

story() {
  step "cp3 dies after cp1 has passed its gate"
  write_plan 'timeouts: { ready: 20s }
hooks: { beforeDrain: lab stop cp3 }'
  local uid
  uid=$(field cp1 .metadata.uid)
  exits 1 apply
  says 'cp1: leave failed: etcd member cp3 is unhealthy'
  says 'cp1 is back in service as it was'
  same "cp1's Node" "$uid" "$(field cp1 .metadata.uid)$(field cp1 .spec.unschedulable)"
  kubectl --server https://cp1:6443 -n shop annotate secret marker quorum=kept

  lab start cp3
  within 120 kubectl --server https://cp3:6443 get --raw /readyz
  within 120 kubectl wait node --all --for condition=Ready
  write_plan ''
  hold_back_node w1
  start_apply
  reaches 'w1 +register +waiting'
  step "w1 dies after its reset"
  kill_apply
  lab destroy w1
  hold_back_node none
  exits 3 apply
  says 'host-unreachable'
  apply --dead w1
}
judged 1.33.4 w1= -- story
nothing_is_left
nodes_are_clean
