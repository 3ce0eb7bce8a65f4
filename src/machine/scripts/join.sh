# shellcheck shell=sh
# join RUN VERSION CONFIG DISCOVERY_KUBECONFIG
. ./lib.sh
work_in "$1"
use_kubeadm "$2"
trap 'rm -f "$private/join.json" "$private/discovery.json"' EXIT
printf '%s\n' "$3" >"$private/join.json"
printf '%s\n' "$4" >"$private/discovery.json"

tar -xpf "$private/kept.tar" --skip-old-files
"$kubeadm" join --config "$private/join.json"
if [ -f /etc/kubernetes/super-admin.conf ]; then
  "$kubeadm" certs renew super-admin.conf || echo "super-admin.conf is as it was"
fi
