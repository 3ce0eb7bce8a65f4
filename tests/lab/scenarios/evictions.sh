# shellcheck shell=bash
# The drain simulation's verdict on each set-up of pods and PodDisruptionBudgets is what a real eviction then does.
# lab: 1 2

# NAME | the pod on w1 | the pods on w2 | each budget's spec. R is a ready pod, u an unready one,
# B a pod with no controller, J a Job's and D a DaemonSet's.
set_ups='
no-budget           | R | R  |
min-1-of-1          | R |    | minAvailable: 1
min-1-of-2          | R | R  | minAvailable: 1
min-2-of-2          | R | R  | minAvailable: 2
min-0               | R |    | minAvailable: 0
min-66-percent      | R | RR | minAvailable: 66%
min-67-percent      | R | RR | minAvailable: 67%
min-100-percent     | R | R  | minAvailable: 100%
max-0               | R | R  | maxUnavailable: 0
max-1-of-1          | R |    | maxUnavailable: 1
max-0-percent       | R | R  | maxUnavailable: 0%
max-1-percent       | R | R  | maxUnavailable: 1%
neither             | R | R  | unhealthyPodEvictionPolicy: IfHealthyBudget
peer-unready        | R | u  | maxUnavailable: 1
unready-healthy     | u | R  | minAvailable: 1
unready-unhealthy   | u | u  | minAvailable: 1
unready-wants-none  | u |    | maxUnavailable: 1
unready-always      | u | u  | minAvailable: 2, unhealthyPodEvictionPolicy: AlwaysAllow
ready-always        | R |    | minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow
empty-selector      | R |    | minAvailable: 1, selector: {}
null-selector       | R |    | minAvailable: 1, selector: null
expression-in       | R |    | minAvailable: 1, selector: {matchExpressions: [{key: app, operator: In, values: [x, z]}]}
expression-not-in   | R |    | minAvailable: 1, selector: {matchExpressions: [{key: app, operator: NotIn, values: [x]}]}
two-budgets         | R | R  | minAvailable: 0; maxUnavailable: 2
bare-min            | B | R  | minAvailable: 1
bare-max            | B |    | maxUnavailable: 1
job-max             | J | R  | maxUnavailable: 1
daemon-set-max      | R | D  | maxUnavailable: 1
daemon-set-min      | R | D  | minAvailable: 1'

# workload NAME LETTER NODE
workload() {
  local probe='' pod meta="name: $1, namespace: $namespace"
  [[ $2 != u ]] || probe=', readinessProbe: {tcpSocket: {port: 1}, periodSeconds: 600}'
  pod="nodeSelector: {kubernetes.io/hostname: $3}, terminationGracePeriodSeconds: 0, containers: [{name: c, image: registry.k8s.io/busybox, command: [sleep, infinity]$probe}]"
  local owned="selector: {matchLabels: {own: $1}}, template: {metadata: {labels: {app: x, own: $1}}, spec: {$pod}}"
  echo ---
  case $2 in
    B) echo "{apiVersion: v1, kind: Pod, metadata: {$meta, labels: {app: x, own: $1}}, spec: {$pod}}" ;;
    J) echo "{apiVersion: batch/v1, kind: Job, metadata: {$meta}, spec: {template: {metadata: {labels: {app: x, own: $1}}, spec: {restartPolicy: Never, $pod}}}}" ;;
    D) echo "{apiVersion: apps/v1, kind: DaemonSet, metadata: {$meta}, spec: {$owned}}" ;;
    *) echo "{apiVersion: apps/v1, kind: Deployment, metadata: {$meta}, spec: {$owned}}" ;;
  esac
}

namespaces=()
while IFS='|' read -r namespace here there specs; do
  namespace=${namespace// /} there=${there// /}
  namespaces+=("$namespace")
  printf -- '---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n' "$namespace" >&3
  workload here "${here// /}" w1
  for ((n = 0; n < ${#there}; n++)); do workload "there-$n" "${there:n:1}" w2; done
  IFS=';' read -ra budgets <<<"$specs"
  for n in "${!budgets[@]}"; do
    [[ ${budgets[n]} == *selector:* ]] || budgets[n]+=', selector: {matchLabels: {app: x}}'
    printf -- '---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b%s, namespace: %s}, spec: {%s}}\n' "$n" "$namespace" "${budgets[n]}" >&4
  done
done <<<"${set_ups#?}" >pods.yaml 3>namespaces.yaml 4>budgets.yaml
kubectl create -f namespaces.yaml >/dev/null
within 120 kubectl apply -f pods.yaml
all_run() { [[ $(kubectl get pods -A -l app=x --field-selector status.phase=Running -o name | wc -l) == $(grep -c '^---' pods.yaml) ]]; }
within 240 all_run
kubectl create -f budgets.yaml >/dev/null
# Those that their controller cannot sum never get a status.
are_summed() { kubectl get poddisruptionbudgets -A -o json | jq -e 'all(.items[]; .status.conditions)'; }
within 60 are_summed

echo '{version: 1.32.3, revision: two, workers: [w1]}' >plan.yaml
kupgrade apply plan.yaml --dry-run -o json >events || true
for namespace in "${namespaces[@]}"; do
  said=evicts did=evicts
  if jq -se "any(.id == \"pdb-blocks-drain\" and (.object | startswith(\"$namespace/\")))" events >/dev/null; then said=refuses; fi
  pod=$(kubectl -n "$namespace" get pods -l own=here -o 'jsonpath={.items[0].metadata.name}')
  timeout 3 kubectl create --raw "/api/v1/namespaces/$namespace/pods/$pod/eviction" -f - &>/dev/null \
    <<<"{\"apiVersion\": \"policy/v1\", \"kind\": \"Eviction\", \"metadata\": {\"name\": \"$pod\"}}" || did=refuses
  printf '%-20s %s %s\n' "$namespace" "$said" "$did"
done | tee verdicts
same "the drain simulation and the API disagree" "" "$(awk '$2 != $3' verdicts)"
