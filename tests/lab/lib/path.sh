# shellcheck shell=bash
# What the scenarios of `via: auto` share. Their labs start at 1.30.3.

# path_plan < MORE_KEYS
path_plan() { { printf '%s\n' 'version: 1.34' 'via: auto' 'controlPlane: [cp1]' 'workers: [w1, w2]' && cat; } | plan; }

# killed_in_each_stop REGEX...: `apply` is killed at the first such line of each stop in turn, and then finishes.
killed_in_each_stop() {
  local stops=(1.31.4 1.32.3 1.33.4 1.34.3) index
  for index in "${!stops[@]}"; do
    start_apply
    within 900 has_come_to "${stops[index]}" "${@:index+1:1}"
    sleep 2
    step "kill -9 on the way to ${stops[index]}"
    kill_apply
  done
  exits 0 apply
}
has_come_to() {
  ! grep -q '^error:' background.log || exit 1
  sed -n "/^Execution plan.* $1\$/,\$p" background.log | grep -qE -- "$2"
}

ended_at_the_newest() {
  local node
  same "the stops" "1.31.4 1.32.3 1.33.4 1.34.3" "$(jq -r 'select(.record == "opened").to' plan.yaml.checkpoint | xargs)"
  for node in cp1 w1 w2; do
    same "$node's drains" 2 "$(jq -s --arg node "$node" 'map(select(.record == "done" and .step == "drain" and .node == $node)) | length' plan.yaml.checkpoint)"
    on "$node" 'grep -q "registry.k8s.io/pause:3.10.1" /etc/containerd/config.toml; kubeadm version -o short | grep -qx v1.34.3'
  done
  no_etcd_pin cp1
  nothing_is_left
  nodes_are_clean
  exits 0 apply
  says 'nothing to do: every node in the plan runs 1.34.3'
}

# no_etcd_pin CONTROL_PLANE...: each has kubeadm's own image, which on the lab runs the newer 3.5.
no_etcd_pin() {
  local node
  same "a pin in kubeadm-config" "" "$(kubectl -n kube-system get configmap kubeadm-config -o yaml | grep imageTag || true)"
  for node; do on "$node" 'grep -q "image: registry.k8s.io/etcd:3.6.5-0" /etc/kubernetes/manifests/etcd.yaml'; done
}
