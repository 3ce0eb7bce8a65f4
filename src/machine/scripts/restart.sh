# restart RUN VERSION SECONDS CONFIG IS_CONTROL_PLANE RENEWS_CLIENT RENEWS_SERVING DROPPED_FLAG...: starts the new kubelet.
#
# A kubelet of another minor does not know the static pods for its own, and kills them with no grace,
# etcd under a serving API server. So on a control plane the old kubelet stops them first.
. ./lib.sh
work_in "$1"
. ./swap.sh
. ./health.sh
. ./kubelet-certificates.sh
. ./images.sh
. ./sandbox-image.sh
version=$2 seconds=$3 config=$4 is_control_plane=$5 renews_client=$6 renews_serving=$7 old=$private/old-kubelet
shift 7
make_scratch
trap 'bring_back; rm -rf "$scratch"' EXIT

# Its file has been replaced by now, but a process keeps its own.
program=/proc/$(kubelet_pid)/exe
running=$("$program" --version 2>/dev/null | sed -n 's/^Kubernetes v\([0-9]*\.[0-9]*\).*/\1/p')

keep_old_kubelet() {
  mkdir -p "$old.new"
  cp "$program" "$old.new/kubelet"
  kubelet_arguments | tail -n +2 >"$old.new/arguments"
  sync "$old.new"/*
  mv "$old.new" "$old"
}

# A kubelet does not start on the state that it has saved under another policy, or other reservations.
reconfigure() {
  rm -f /var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state
  sync "$1"
  run mv "$1" /var/lib/kubelet/config.yaml
}

# What a kubelet starts outlives it.
go_back() {
  last_words 0
  run systemctl stop kubelet
  restore_credentials
  [ ! -f "$private/kubelet-config-before" ] || reconfigure "$private/kubelet-config-before"
  [ -d "$old" ] || { run systemctl start kubelet || true; fail "the control plane is not healthy"; }
  set --
  while IFS= read -r argument; do set -- "$@" "$argument"; done <"$old/arguments"
  "$old/kubelet" "$@" >/dev/null 2>&1 8>&- &
  is_back=yes
  comes is_healthy || is_back=
  kill "$!" 2>/dev/null || true
  wait
  failure="the control plane did not come up within ${seconds}s under the new kubelet"
  [ -z "$is_back" ] || fail "$failure, so the old one has started it again; no kubelet is running now"
  # The cause lies elsewhere, and may pass.
  run systemctl start kubelet || true
  fail "$failure, nor under the old one"
}

bring_back
if "$is_control_plane" && { [ "$running" != "${version%.*}" ] || awaits_sandbox_image; }; then
  [ -z "$running" ] || [ -d "$old" ] || keep_old_kubelet
  # Nothing is stopped that could not be started again.
  if [ -d "$old" ]; then
    stop_controllers
    free_leases
    stop_all_but_etcd
    stop_etcd
  fi
fi
stop_for_renewal
forget_kubelet_state
# The control plane comes back either way.
load_sandbox_image || true
drop_kubelet_flags "$@"
if [ -n "$config" ]; then
  cp -p /var/lib/kubelet/config.yaml "$private/kubelet-config-before"
  cp -p /var/lib/kubelet/config.yaml /var/lib/kubelet/config.yaml.kupgrade
  printf '%s\n' "$config" >/var/lib/kubelet/config.yaml.kupgrade
  reconfigure /var/lib/kubelet/config.yaml.kupgrade
fi
if "$is_control_plane"; then
  run systemctl start kubelet || true
  comes is_healthy || go_back
  await_endpoint
  # It has backed off while its API server was away. With no certificate it has reported nothing, so
  # the Node's status is sure to be the last process's.
  ! is_renewing || run systemctl restart kubelet
else
  run systemctl start kubelet
fi
finish_renewal
[ -z "${runtime_failure:-}" ] || fail "$runtime_failure"
