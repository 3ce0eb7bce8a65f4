# shellcheck shell=bash
# Several workers at once: a rolling update that leaves pods no room narrows, and one that is killed resumes.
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
  signal_apply TERM
  ends 143
  ! steered || fail "a taint is left after SIGTERM"
  apply
}
judged 1.32.3 -- killed

step "a workload that runs only on w1 and w3, and both go at once"
kubectl -n shop apply -f - <<'YAML'
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: pinned}, spec: {replicas: 0, selector: {matchLabels: {app: pinned}},
  template: {metadata: {labels: {app: pinned}}, spec: {nodeSelector: {topology.kubernetes.io/zone: zone-1}, terminationGracePeriodSeconds: 1,
  containers: [{name: pinned, image: registry.k8s.io/busybox, command: [sleep, infinity]}]}}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: pinned}, spec: {maxUnavailable: 2, selector: {matchLabels: {app: pinned}}}}
YAML
for placing in "w3 3" "w1 6"; do
  kubectl cordon "${placing% *}"
  kubectl -n shop scale deployment pinned --replicas "${placing#* }"
  kubectl -n shop rollout status deployment pinned --timeout 60s
  kubectl uncordon "${placing% *}"
done
kubectl -n shop delete deployment slow web
kubectl -n shop delete service slow web
# Neither of the two evicts a pod until both are cordoned.
cat >meet <<'SH'
kubectl cordon "$KUPGRADE_NODE"
touch "closed-$KUPGRADE_NODE"
until [ -e closed-w1 ] && [ -e closed-w3 ]; do sleep 0.2; done
SH
write_plan three 100% 'failureDomain: kubernetes.io/os
hooks: { beforeDrain: { run: sh -e meet, timeout: 2m } }'
judged 1.32.3 -- exits 0 apply
says 'is back in service to make room'
nothing_is_left
