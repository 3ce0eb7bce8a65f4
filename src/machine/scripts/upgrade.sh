# upgrade RUN VERSION CONFIG SECONDS NODE PLAN_PATCHES PATCHES KUBELET_SERVER ARGUMENT...: `kubeadm upgrade node`.
# CONFIG is empty on a worker.
#
# kubeadm restarts a control plane's components one by one, under a kubelet that waits for each, and
# takes minutes. So they are restarted together first, and kubeadm finds its manifests in place.
. ./lib.sh
. ./health.sh
work_in "$1"
use_kubeadm "$2"
. ./static-pods.sh
. ./overrides.sh
config=$3 seconds=$4 node=$5 kubelet_server=$8
write_patches "$6" "$7"
shift 8
scratch=$private/upgrading new=$private/upgrading/manifests old=$private/manifests-before

image_tag() { sed -n 's/^ *image: *[^@]*:\([^@:/]*\).*/\1/p' "$1" | head -n 1; }

# writing_aside COMMAND...: the manifests that it writes end up in $new.
writing_aside() {
  trace "$@"
  # shellcheck disable=SC2016 # for the inner shell
  unshare -m sh -ec 'mount --bind "$1" "$2"; shift 2; exec "$@"' aside "$new" "$manifests" "$@"
}

generate() {
  rm -rf "$scratch"
  mkdir -p "$new"
  printf '%s\n' "$config" >"$scratch/config.yaml"
  writing_aside "$kubeadm" init phase control-plane all --config "$scratch/config.yaml"
  writing_aside "$kubeadm" init phase etcd local --config "$scratch/config.yaml"
  # As kubeadm has it, etcd never goes back.
  if [ -f "$new/etcd.yaml" ] && ! { image_tag "$manifests/etcd.yaml" && image_tag "$new/etcd.yaml"; } | sort -VC; then
    rm "$new/etcd.yaml"
  fi
}

differs() { [ -f "$new/$1.yaml" ] && ! cmp -s "$new/$1.yaml" "$manifests/$1.yaml"; }
is_behind() { for name in etcd $components; do ! differs "$name" || return 0; done; false; }

# Nothing else would start the control plane again.
kubelet_is_steady() {
  earlier=${pid:-} pid=$(kubelet_pid)
  if [ "$pid" = 0 ] || [ "$pid" != "$earlier" ]; then sleep 2 && false; fi
}

has_mirror_pods() {
  for name in etcd $components; do
    [ ! -f "$manifests/$name.yaml" ] || is_ready "/api/v1/namespaces/kube-system/pods/$name-$node" || return 1
  done
}

# are_forgotten NAME...: whether the kubelet has done with those static pods, whose UIDs have no dashes.
are_forgotten() {
  for pod in /var/lib/kubelet/pods/*; do
    case ${pod##*/} in *-*) continue ;; esac
    for name; do [ ! -d "$pod/containers/$name" ] || return 1; done
  done
}

# restart DIRECTORY NAME...: stops those components, and starts them from the manifests there.
restart() {
  directory=$1
  shift
  stop_controllers
  stop_api_server
  [ "$1" != etcd ] || stop_etcd
  # The kubelet puts a pod off for 10 to 15 s if it still knows another by that name.
  ! systemctl --quiet is-active kubelet || within 50 are_forgotten "$@" || true
  for name; do
    # The kubelet passes over a name that begins with a dot.
    cp -p "$directory/$name.yaml" "$manifests/.kupgrade"
    sync "$manifests/.kupgrade"
    run mv "$manifests/.kupgrade" "$manifests/$name.yaml"
  done
  bring_back
}

# shellcheck disable=SC2086 # one word a component
go_back() {
  last_words 0
  # An etcd that runs may have moved its data on, so it stays.
  if [ -f "$new/etcd.yaml" ] && port_is_closed "$(etcd_client_port)"; then
    restart "$old" etcd $components
  else
    [ ! -f "$new/etcd.yaml" ] || cp -p "$manifests/etcd.yaml" "$old/"
    restart "$old" $components
  fi
  comes is_healthy || fail "the new control plane did not come up, nor has the old one come back; its manifests are in $old"
  fail "the new control plane did not come up within ${seconds}s, so the old one is back"
}

if [ -n "$config" ]; then
  trap 'bring_back; rm -rf "$scratch"' EXIT
  bring_back
  pid=$(kubelet_pid)
  generate
  if is_behind; then
    if [ ! -d "$old" ]; then
      cp -aT "$manifests/." "$old.new"
      sync "$old.new"/*
      mv "$old.new" "$old"
    fi
    run "$kubeadm" certs renew all --config "$scratch/config.yaml"
    within 10 kubelet_is_steady || fail "the kubelet does not stay up, so the control plane has been left running as it was"
    # shellcheck disable=SC2086 # one word a component
    if differs etcd; then restart "$new" etcd $components; else restart "$new" $components; fi
  fi
  echo "waiting for the control plane to be healthy"
  if ! comes is_healthy; then
    [ -d "$old" ] || fail "the control plane is not healthy"
    go_back
  fi
  await_endpoint
  echo "waiting for the kubelet to make the control plane's mirror pods"
  # kubeadm reads addresses from these. It gives up after a minute, before a kubelet that has failed to make one tries again.
  comes has_mirror_pods || true
fi
kubeadm_upgrade "$@"
