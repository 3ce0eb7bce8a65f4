# shellcheck shell=bash
# A cluster of one node, whose pods have nowhere to go.
# lab: 1 0

kubectl taint node cp1 node-role.kubernetes.io/control-plane-
kubectl apply -f "$LAB_SRC/files/workloads.yaml"
kubectl -n shop rollout status deployment,daemonset --timeout 180s

kupgrade init --to 1.33.4 | tee plan.yaml
exits 3 apply
says 'blocker\[pdb-blocks-drain\]: cp1 cannot be drained'
says 'blocker\[pinned-replicas\]: every replica of Deployment kube-system/coredns'

step "the plan follows the hints, and the run is killed with the node drained"
sed -i '/^allow:/d' plan.yaml
cat >>plan.yaml <<'YAML'
deletePods: [{ workload: shop/web, after: 1s }]
allow: [pinned-replicas:kube-system/coredns, pinned-replicas:shop/slow, pinned-replicas:shop/web]
YAML
killed() {
  start_apply
  reaches 'cp1 +install'
  kill_apply
  apply
}
expected_faults='^service (slow|web): down for' judged 1.33.4 -- killed
kubectl -n kube-system rollout status deployment coredns --timeout 5s
same "the pauses for a load balancer" 0 "$(pauses)"
nothing_is_left
nodes_are_clean
