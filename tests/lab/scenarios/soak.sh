# shellcheck shell=bash
# An HA cluster soaks, is rolled back with every write, soaks again, and goes on.
# lab: 3 2 1.33.4

plan <<'YAML'
version: 1.34.3
soak: manual
allow: [etcd-version]
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML

files() { for node in cp{1..3}; do on "$node" 'find /etc/kubernetes -type f | sort | xargs sha256sum'; done; }
all_serve() { for node in cp{1..3}; do same "$node's API server" "$1" "$(serves "$node")"; done; }

there_and_back() {
  exits 4 apply
  says 'soaking at 1.34.3'
  all_serve "v1.34.3 as 1.33"
  same "the files that have changed" "kube-apiserver.yaml kube-controller-manager.yaml kube-scheduler.yaml" \
    "$(files | grep -vxFf before | sed 's#.*/##' | sort -u | xargs)"
  exits 0 kupgrade status plan.yaml
  says 'is soaking since 20'
  write in-the-soak
  kubectl -n shop scale deployment web --replicas 5
  kubectl -n shop rollout status deployment web --timeout 120s

  step "killed while cp2's manifests are set aside"
  start rollback
  reaches 'the whole of run .* is undone'
  within 180 on cp2 'test ! -e /etc/kubernetes/manifests/kube-apiserver.yaml'
  kill_apply
  exits 0 rollback
}

files >before
exits 0 apply --dry-run
says 'the way back ends here'
judged 1.33.4 -- there_and_back
api_was_down_at_most 1
all_serve v1.33.4
has_written in-the-soak
same "web's replicas" 5 "$(kubectl -n shop get deployment web -o 'jsonpath={.status.readyReplicas}')"
same "the control planes' files" "$(<before)" "$(files)"
nothing_is_left
nodes_are_clean

there_for_good() {
  exits 4 apply
  apply --finalize
}
step "again, and on"
judged 1.34.3 -- there_for_good
api_was_down_at_most 1
all_serve v1.34.3
for node in cp{1..3}; do on "$node" '! grep -rE "emulated|soaking" /etc/kubernetes/manifests'; done
nothing_is_left
nodes_are_clean

step "one worker goes back, and no control plane can"
exits 3 rollback --limit cp1
says 'kupgrade restore'
exits 0 rollback --limit w1
same "the kubelets" "v1.33.4 v1.34.3" "$(field w1 .status.nodeInfo.kubeletVersion) $(field w2 .status.nodeInfo.kubeletVersion)"
kubectl -n shop rollout status deployment --timeout 120s
