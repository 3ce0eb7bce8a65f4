# shellcheck shell=bash
# A sole control plane soaks and is rolled back, also with its API down; then a canary worker goes there and back.
# lab: 1 2 1.33.4

plan <<'YAML'
version: 1.34.3
soak: manual
strategy: in-place
controlPlane: [cp1]
workers: [w1, w2]
YAML

there_and_back() {
  exits 4 apply
  same "the API server" "v1.34.3 as 1.33" "$(serves cp1)"
  write "$1"
  "${@:2}"
  exits 0 rollback
  has_written "$1"
  kubectl -n shop rollout status deployment --timeout 120s
}
# As if the new API server crashed, and the old one did not.
break_the_new_one() {
  on cp1 "sed -i 's/--emulated-version=.*/--emulated-version=1.1/' /etc/kubernetes/manifests/kube-apiserver.yaml; kill -9 \$(pidof kube-apiserver)"
}

judged 1.33.4 -- there_and_back first kubectl -n shop scale deployment web --replicas 4
same "web's replicas" 4 "$(kubectl -n shop get deployment web -o 'jsonpath={.status.readyReplicas}')"

step "with the API down"
judged 1.33.4 -- there_and_back second break_the_new_one
says 'the API is down, so first'
nothing_is_left
nodes_are_clean

# As if it had restarted with etcd, and were slow to take its lease.
hold_up_the_scheduler() {
  within 300 grep -qE 'cluster +advance' output
  on cp1 'pkill -STOP kube-scheduler'
  within 120 grep -q 'so kubeadm runs again' output
  on cp1 'pkill -CONT kube-scheduler'
}

canary_and_on() {
  exits 4 apply
  hold_up_the_scheduler &
  exits 4 apply --finalize --stop-after 2
  says 'so kubeadm runs again'
  says 'CoreDNS; kube-proxy on every node'
  same "the canary" v1.34.3 "$(field w1 .status.nodeInfo.kubeletVersion)"
  exits 0 rollback
  says "only workers' kubelets go back: w1 to 1.33.4"
  same "the canary" v1.33.4 "$(field w1 .status.nodeInfo.kubeletVersion)"
  apply
}
step "a soak that is finalized, a canary, its rollback, and the rest"
judged 1.34.3 -- canary_and_on
same "the API server" v1.34.3 "$(serves cp1)"
nothing_is_left
nodes_are_clean
