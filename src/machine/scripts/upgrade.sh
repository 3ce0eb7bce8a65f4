# upgrade RUN VERSION CONFIG SECONDS NODE PLAN_PATCHES PATCHES KUBELET_SERVER ARGUMENT...: `kubeadm upgrade node`.
# CONFIG is empty on a worker. $socket is the runtime's, and an $etcd_image takes the place of kubeadm's.
# With $needs_instance_config, the node may have skipped the kubeadm that writes instance-config.yaml.
#
# kubeadm restarts a control plane's components one by one, under a kubelet that waits for each, and
# takes minutes. So they are restarted together first, and kubeadm finds its manifests in place.
. ./lib.sh
. ./health.sh
work_in "$1"
use_kubeadm "$2"
. ./swap.sh
. ./overrides.sh
. ./images.sh
config=$3 seconds=$4 node=$5 kubelet_server=$8
write_patches "$6" "$7"
shift 8
scratch=$private/upgrading new=$private/upgrading/manifests old=$private/manifests-before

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
  if [ -n "${etcd_image:-}" ] && (pull_image "$etcd_image"); then set_etcd_image "$new/etcd.yaml" "$etcd_image"; fi
  # As kubeadm has it, etcd never goes back. In a rollback it does, within its minor.
  if [ -f "$new/etcd.yaml" ] && ! { image_tag "$manifests/etcd.yaml" && image_tag "$new/etcd.yaml"; } | cut -d. -f "1-${goes_back:+2}" | sort -VC; then
    rm "$new/etcd.yaml"
  fi
}

differs() { [ -f "$new/$1.yaml" ] && ! cmp -s "$new/$1.yaml" "$manifests/$1.yaml"; }
is_behind() { for name in etcd $components; do ! differs "$name" || return 0; done; false; }

has_mirror_pods() {
  for name in etcd $components; do
    [ ! -f "$manifests/$name.yaml" ] || is_ready "/api/v1/namespaces/kube-system/pods/$name-$node" || return 1
  done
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
    keep_manifests "$old"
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
  delete_stale_mirror_pods
  echo "waiting for the kubelet to make the control plane's mirror pods"
  # kubeadm reads addresses from these. It gives up after a minute, before a kubelet that has failed to make one tries again.
  comes has_mirror_pods || true
fi
instance=/var/lib/kubelet/instance-config.yaml
if [ -n "${needs_instance_config:-}" ] && [ ! -f "$instance" ]; then
  printf '%s\n' 'apiVersion: kubelet.config.k8s.io/v1beta1' 'kind: KubeletConfiguration' \
    "containerRuntimeEndpoint: $socket" >"$instance.new"
  commit "$instance"
fi
kubeadm_upgrade "$@"
