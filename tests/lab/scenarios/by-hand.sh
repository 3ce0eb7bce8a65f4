# shellcheck shell=bash
# A person steps in: uncordons a node, joins one by hand, deletes a Node. And the run is killed, and hung up on.
# lab: 1 2

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1]
workers: [w1, w2]
hooks:
  beforeDrain: 'while [ -e "hold-$KUPGRADE_NODE" ]; do sleep 0.2; done'
  maintain: { run: '[ ! -e /root/squat ] || systemd-run --unit squat systemd-socket-activate -l 10250 true', remote: true }
YAML

allow_evictions() { kubectl -n shop patch pdb web --type merge -p "{\"spec\": {\"maxUnavailable\": $1}}"; }
is_cordoned() { [[ $(field "$1" .spec.unschedulable) == true ]]; }
is_as_before() { [[ $(identities) == "$(<before)" ]]; }

killed_and_hung_up_on() {
  step "kill -9 in the sole control plane's upgrade"
  touch hold-w1
  start_apply
  reaches 'cp1 +upgrade'
  within 60 on cp1 'test ! -e /etc/kubernetes/manifests/kube-apiserver.yaml'
  kill_apply
  start_apply
  reaches 'w1 +before-drain|^error'

  step "w1 is uncordoned during its drain"
  allow_evictions 0
  rm hold-w1
  reaches 'w1 +drain +waiting: .*shop/web'
  kubectl uncordon w1
  within 10 is_cordoned w1
  reaches 'w1 has been uncordoned during its drain'

  step "the terminal goes away"
  signal_apply HUP
  signal_apply HUP || true
  ends 143
  allow_evictions 1
  within 10 is_as_before
  exits 1 kubectl -n kube-system get lease kupgrade
}

joined_by_hand() {
  step "something holds w1's port 10250, and the join fails"
  on w1 'touch /root/squat'
  exits 1 apply
  says 'error: w1: join failed: .*Port-10250'
  never_says 'kubelet: .*(Unhandled Error|pod_workers)'
  exits 0 kupgrade status plan.yaml
  says '^warning: the upgrade of w1 has failed'

  step "it is joined by hand, and a database lands on it"
  on w1 'rm /root/squat; systemctl stop squat'
  join_by_hand w1
  database w1
  local pods uid
  pods=$(pods_of db) uid=$(field w1 .metadata.uid)
  exits 0 apply --dry-run
  says 'w1 +worker, resume: ready$'
  says 'w1 is healthy at 1.33.4 already'
  exits 0 kupgrade abort plan.yaml --yes
  same "the database's pods, and the Node" "$pods $uid" "$(pods_of db) $(field w1 .metadata.uid)"
  same "a Node is not as it was" "$(<before)" "$(identities)"
  kubectl -n shop delete deployment,pdb db
}

# delete_w2: just before its drain.
delete_w2() {
  touch hold-w2
  start_apply
  reaches 'w2 +before-drain'
  kill_apply
  rm hold-w2
  kubectl delete node w2
}

# A kubelet that restarts reports its pods as not ready for a moment, and w1's drain has put them all on w2.
spread_pods() {
  local app
  kubectl cordon w2
  for app in web slow; do
    kubectl -n shop delete "$(kubectl -n shop get pods -l "app=$app" -o name | sed -n 1p)"
  done
  kubectl -n shop rollout status deployment --timeout 120s
  kubectl uncordon w2
}

deleted_by_hand() {
  step "w2's Node is deleted, and its kubelet registers it again"
  spread_pods
  delete_w2
  on w2 'systemctl restart kubelet'
  within 30 kubectl wait node w2 --for condition=Ready
  exits 0 kupgrade abort plan.yaml --yes
  says 'has its labels and taints back'
  same "w2's labels" "$labels" "$(field w2 .metadata.labels)"

  step "w2's Node is deleted, and nothing more"
  delete_w2
  exits 0 apply --dry-run
  says 'The Node w2 has been deleted, and is created again'
  exits 0 apply
}

story() {
  killed_and_hung_up_on
  joined_by_hand
  deleted_by_hand
}

identities >before
export labels
labels=$(field w2 .metadata.labels)
judged 1.33.4 -- story
nothing_is_left
nodes_are_clean
