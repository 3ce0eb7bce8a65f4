# shellcheck shell=sh
# join RUN VERSION CONFIG DISCOVERY_KUBECONFIG CRI_SOCKET STALE_POD_RANGE...
. ./lib.sh
. ./api-lib.sh
. ./network.sh
work_in "$1"
use_kubeadm "$2"
scratch=$private/joining
mkdir -p "$scratch"
trap 'rm -rf "$scratch"' EXIT
# The runtime may have changed since the node was last seen.
printf '%s\n' "$3" | sed "s#@CRI_SOCKET@#$(runtime_socket "$5")#" >"$scratch/config.json"
printf '%s\n' "$4" >"$scratch/discovery.json"

# A control plane's kubelet starts before the API server that it talks to. By the time that one
# is ready, the kubelet has backed off for up to 15 s; a restart has it try at once.
wake_kubelet() {
  while [ -d "$scratch" ] && [ ! -e /var/lib/kubelet/pki/kubelet-client-current.pem ]; do
    if [ -f /etc/kubernetes/bootstrap-kubelet.conf ] && [ -f "$manifests/kube-apiserver.yaml" ] && [ "$(api_get /readyz 2>/dev/null)" = 200 ]; then
      run systemctl restart kubelet
      return
    fi
    sleep 0.3
  done
}

shift 5
forget_network "$@"
# On a new disk the kept files win over the image's and the packages'. On the old one, a file that
# is still there is as the operator last left it.
if [ -e "$private/kept.tar.uploaded" ]; then clash=--keep-directory-symlink; else clash=--skip-old-files; fi
[ ! -f "$private/kept.tar" ] || run tar -xpf "$private/kept.tar" "$clash"
wake_kubelet &
run "$kubeadm" join --config "$scratch/config.json"
rm -rf "$scratch"
wait
# A successor's holding taint is for this one registration.
sed -i -E 's# ?--register-with-taints=kupgrade/[^ "]*##' /var/lib/kubelet/kubeadm-flags.env
if [ -f /etc/kubernetes/super-admin.conf ]; then
  run "$kubeadm" certs renew super-admin.conf || echo "super-admin.conf is as it was"
fi
