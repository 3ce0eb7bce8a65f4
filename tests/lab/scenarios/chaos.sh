# shellcheck shell=bash
# Three upgrades, each killed every 4 to 25 s until it ends. CHAOS_SEED repeats the pauses.
# lab: 3 2

export CHAOS_SEED=${CHAOS_SEED:-$RANDOM}
step "CHAOS_SEED=$CHAOS_SEED"

story() {
  local kills=0 status
  RANDOM=$CHAOS_SEED
  while ((kills < 150)); do
    status=0
    timeout --foreground --signal KILL $((4 + RANDOM % 22)) kupgrade apply plan.yaml --yes --allow etcd-version || status=$?
    ((status)) || { step "ended after $kills kills" && return; }
    ((status == 137)) || fail "exit status $status"
    step "killed"
    kills=$((kills + 1))
  done
  fail "it does not end"
}

for version in 1.33.4 1.34.0 1.34.3; do
  plan <<YAML
version: $version
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML
  judged "$version" -- story
  nothing_is_left
  nodes_are_clean
  CHAOS_SEED=$((CHAOS_SEED + 1))
done

step "the connections of the killed runs end by themselves"
has_no_ssh() { ! pgrep --ns $$ --nslist net -x ssh; }
within 180 has_no_ssh
