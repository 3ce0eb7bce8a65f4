# shellcheck shell=bash
# `abort`, during a drain and after a reset, leaves every node in service and nothing behind.
# lab: 1 2

plan <<'YAML'
version: 1.32.3
revision: two
workers: [w1, w2]
allow: [pdb-blocks-drain]
YAML

# abort_at REGEX COMMAND...: the command runs between the kill and the abort.
abort_at() {
  start_apply
  reaches "$1"
  kill_apply
  "${@:2}"
  exits 0 kupgrade abort plan.yaml --yes
  says 'ok: the run to 1.32.3 is aborted'
  kubectl wait node --all --for condition=Ready --timeout 0
  same "a Node is not as it was" "$(<before)" "$(identities)"
  same "a worker has no snapshot either" "" "$(for node in w1 w2; do on "$node" 'ls /var/lib/kupgrade 2>/dev/null || true'; done)"
  nothing_is_left
  nodes_are_clean
}

budget() { kubectl -n shop patch pdb web --type merge -p "{\"spec\": {\"maxUnavailable\": $1}}"; }
lose_checkpoint() { rm plan.yaml.checkpoint && hold_back_node none; }

story() {
  step "during a drain"
  uids >old
  budget 0
  abort_at 'drain +waiting: PodDisruptionBudget shop/web' budget 1
  cp plan.yaml.checkpoint aborted.checkpoint
  same "the Nodes" "$(<old)" "$(uids)"

  step "after a reset, with no checkpoint"
  hold_back_node w1
  abort_at 'w1 +register +waiting' lose_checkpoint
  same "the revisions" "two," "$(field w1 '.metadata.annotations.kupgrade/revision'),$(field w2 '.metadata.annotations.kupgrade/revision')"
  exits 0 kupgrade status plan.yaml
  says 'was aborted'
  kubectl -n shop rollout status deployment --timeout 60s
}
identities >before
judged 1.32.3 -- story
