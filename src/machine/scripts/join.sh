# shellcheck shell=sh
# join RUN VERSION CONFIG DISCOVERY_KUBECONFIG
. ./lib.sh
. ./api-lib.sh
work_in "$1"
use_kubeadm "$2"
scratch=$private/joining
mkdir -p "$scratch"
trap 'rm -rf "$scratch"' EXIT
printf '%s\n' "$3" >"$scratch/config.json"
printf '%s\n' "$4" >"$scratch/discovery.json"

# A control plane's kubelet starts before the API server that it talks to. By the time that one
# is ready, the kubelet has backed off for up to 15 s; a restart has it try at once.
wake_kubelet() {
  while [ -d "$scratch" ] && [ ! -e /var/lib/kubelet/pki/kubelet-client-current.pem ]; do
    if [ -f /etc/kubernetes/bootstrap-kubelet.conf ] && [ -f "$manifests/kube-apiserver.yaml" ] && [ "$(api_get /readyz 2>/dev/null)" = 200 ]; then
      exec systemctl restart kubelet
    fi
    sleep 0.3
  done
}

tar -xpf "$private/kept.tar" --skip-old-files
wake_kubelet &
"$kubeadm" join --config "$scratch/config.json"
rm -rf "$scratch"
wait
if [ -f /etc/kubernetes/super-admin.conf ]; then
  "$kubeadm" certs renew super-admin.conf || echo "super-admin.conf is as it was"
fi
