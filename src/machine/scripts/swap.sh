# shellcheck disable=SC2154 # the caller sets $scratch and $node, and has taken in health.sh
# Restarts a control plane's components from other manifests.
. ./static-pods.sh

# Nothing else would start the control plane again.
kubelet_is_steady() {
  earlier=${pid:-} pid=$(kubelet_pid)
  if [ "$pid" = 0 ] || [ "$pid" != "$earlier" ]; then sleep 2 && false; fi
}

# keep_manifests DIRECTORY: copies them there, unless an earlier attempt has.
keep_manifests() {
  [ ! -d "$1" ] || return 0
  cp -aT "$manifests/." "$1.new"
  sync "$1.new"/*
  mv "$1.new" "$1"
}

# set_etcd_image MANIFEST IMAGE
set_etcd_image() {
  sed -i -E "s#^( *-? *\"?image\"?: *[\"']?)[^\"', ]*etcd[:@][^\"', ]*#\1$2#" "$1"
  grep -qF "$2" "$1" || fail "etcd's manifest has no line that names its image alone"
}

# are_forgotten NAME...: whether the kubelet has done with those static pods, whose UIDs have no dashes.
# The last that it does for a pod is to remove its cgroup.
are_forgotten() {
  for pod in /var/lib/kubelet/pods/*; do
    case ${pod##*/} in *-*) continue ;; esac
    for name; do [ ! -d "$pod/containers/$name" ] || ! has_cgroup "${pod##*/}" || return 1; done
  done
}
has_cgroup() { find /sys/fs/cgroup/kubepods* /sys/fs/cgroup/cpu/kubepods* -maxdepth 2 -name "*pod$1*" 2>/dev/null | grep -q .; }

# A controller manager that has ended leaves its Lease to expire, and nothing leads for 15 s. With one
# control plane, this is the last moment at which there is an API to say so to.
free_leases() {
  for elected in $controllers; do
    lease=/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/$elected
    is_ready "$lease" || continue
    grep -qF "\"$(uname -n)_" "$scratch/body" || continue
    stamp=$(resource_version) || continue
    trace curl -X PATCH "$lease"
    api_send PATCH "$lease" "{\"metadata\": {$stamp}, \"spec\": {\"holderIdentity\": \"\"}}" >/dev/null 2>&1 || true
  done
}

image_tag() { sed -n 's/^ *image: *[^@]*:v\{0,1\}\([^@:/]*\).*/\1/p' "$1" | head -n 1; }
soaks() { if grep -qF kupgrade/soaking-from "$1"; then echo yes; fi; }

# is_mirror_of NAME: of the last answer. A static pod's UID is a hash of its manifest, and its cgroup has that name.
is_mirror_of() {
  hash=$(sed -n 's/.*"kubernetes.io\/config.hash": *"\([0-9a-f]*\)".*/\1/p' "$scratch/body" | head -n 1)
  grep -qF "$(image_tag "$manifests/$1.yaml")" "$scratch/body" && [ "$(soaks "$manifests/$1.yaml")" = "$(soaks "$scratch/body")" ] &&
    { [ -z "${by_hash:-}" ] || has_cgroup "$hash"; }
}

# A kubelet that could not replace one while its API server was away tries again after a minute or more, or when it sees
# the pod terminating. It makes the next one only after it has removed the last itself, so the deletion must be graceful.
delete_stale_mirror_pods() {
  for name in $components; do
    pod=/api/v1/namespaces/kube-system/pods/$name-$node
    is_ready "$pod" || continue
    ! is_mirror_of "$name" || continue
    stamp=$(resource_version) || continue
    trace curl -X DELETE "$pod"
    api_send DELETE "$pod" "{\"preconditions\": {$stamp}}" >/dev/null 2>&1 || true
  done
}

# restart DIRECTORY NAME...: stops those components, and starts them from the manifests there.
restart() {
  directory=$1
  shift
  controllers=$(printf '%s\n' "$@" | grep -xE 'kube-controller-manager|kube-scheduler' || true)
  stop_controllers
  free_leases
  case " $* " in *" kube-apiserver "*) stop_api_server ;; esac
  [ "$1" != etcd ] || stop_etcd
  # The kubelet puts a pod off for 10 to 15 s if it still knows another by that name. Its housekeeping
  # may clear the pod away a second before it has noticed that the containers are gone.
  ! systemctl --quiet is-active kubelet || ! within 100 are_forgotten "$@" || sleep 1.2
  await_pause
  for name; do
    # The kubelet passes over a name that begins with a dot.
    cp -p "$directory/$name.yaml" "$manifests/.kupgrade"
    sync "$manifests/.kupgrade"
    run mv "$manifests/.kupgrade" "$manifests/$name.yaml"
  done
  bring_back
}
