# shellcheck shell=bash
# Several workers at once: a window that leaves pods no room narrows, and one that is killed resumes.
# lab: 1 4

# write_plan REVISION KEYS
write_plan() {
  plan <<YAML
version: 1.32.3
revision: $1
workers: [{ pool: all, selector: example.com/rack, maxUnavailable: $2 }]
${3:-}
YAML
}
steered() { kubectl get nodes -o 'jsonpath={.items[*].spec.taints[*].key}' | grep -q kupgrade/pending; }
cordoned() { kubectl get nodes --field-selector spec.unschedulable=true -o 'jsonpath={.items[*].metadata.name}'; }
are_cordoned() { [[ $(cordoned) == "$1" ]]; }

killed() {
  write_plan two 3
  start_apply
  step "a zone at a time, with the other tainted"
  within 120 are_cordoned "w1 w3"
  steered
  kill_apply
  start_apply
  reaches 'w2 +drain'
  kill "$background"
  ends 143
  ! steered || fail "a taint is left after SIGTERM"
  apply
}
judged 1.32.3 -- killed

step "every worker at once"
write_plan three 100% 'failureDomain: kubernetes.io/os'
judged 1.32.3 -- exits 0 apply
says 'is back in service to make room'
nothing_is_left
