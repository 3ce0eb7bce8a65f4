# shellcheck disable=SC2154 # the caller sets $scratch
# Runs programs from images, inside the containers of a static pod that only waits. See image_pod.rs.

# start_image_pod MANIFEST SECONDS NAME...: once those containers run, $scratch/NAME.pid has their processes.
start_image_pod() {
  pod=$probe-$(cut -c1-8 /proc/sys/kernel/random/uuid)
  waiter=$(copies_of kubeadm | head -n 1)
  [ -n "$waiter" ] || fail "this machine has no kubeadm"
  mkfifo "$scratch/wait"
  mkdir -p "$manifests"
  (umask 077 && printf '%s\n' "$1" | sed "s#@POD@#$pod#g; s#@SCRATCH@#$scratch#; s#@KUBEADM@#$waiter#" >"$manifests/.$pod")
  run mv "$manifests/.$pod" "$manifests/$pod.json"
  seconds_to_start=$2
  shift 2
  passes "$seconds_to_start" containers_run "$@" ||
    fail "the kubelet has not started the pod $pod. $(journalctl -u kubelet -n 500 -o cat --no-pager | grep -aF "$pod" | grep -ao 'err=".*' | tail -n 1 | cut -c1-400)"
}

containers_run() {
  for container; do
    grep -lszx "KUPGRADE_CONTAINER=$pod/$container" /proc/[0-9]*/environ | cut -d/ -f3 | head -n 1 | grep . >"$scratch/$container.pid" || return 1
  done
}

stop_image_pod() { rm -f "$manifests/$probe"-* "$manifests/.$probe"-*; }

# inside NAME COMMAND...: with that container's files and environment, but in the caller's network and cgroup.
inside() (
  container=$(cat "$scratch/$1.pid") nsenter=$(command -v nsenter)
  shift
  forget_environment
  # Not with env, in whose arguments any user could read them.
  while IFS= read -r variable; do export "${variable?}"; done <<ENVIRONMENT
$(grep -zE '^[A-Za-z_][A-Za-z0-9_]*=' "/proc/$container/environ" | tr '\n\0' ' \n')
ENVIRONMENT
  exec "$nsenter" -t "$container" -m -p -r -w "$@"
)

# restore_snapshot ARGUMENT...: Kubernetes' images of etcd 3.5 have no etcdutl, and from 3.6 etcdctl cannot do this.
restore_snapshot() {
  tool=etcdutl
  inside etcd etcdutl version >/dev/null 2>&1 || tool=etcdctl
  trace "$tool" snapshot restore "$@"
  inside etcd "$tool" snapshot restore "$@" >"$scratch/said" 2>&1 || fail "$tool cannot restore the snapshot: $(tail -n 1 "$scratch/said")"
}
