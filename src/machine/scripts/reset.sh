# reset RUN CRI_SOCKET CERTIFICATES_DIR ETCD_DIRECTORY...
. ./lib.sh
. ./volumes.sh
work_in "$1"
socket=$2 certificates=$3
shift 3
forget_environment

# First, or it would restart etcd on the emptied data directory.
run systemctl stop kubelet
release_volumes
[ $# -gt 0 ] || [ ! -f "$manifests/etcd.yaml" ] || set -- "$(flag_of etcd data-dir)"
# The member has left already. With no kubeconfig, kubeadm does not spend two minutes on it.
run "$kubeadm" reset --force --kubeconfig "$work/no-kubeconfig" --cert-dir "$certificates" --cri-socket "$(runtime_socket "$socket")"

[ ! -e /etc/kubernetes/kubelet.conf ] || fail "kubeadm reset left /etc/kubernetes/kubelet.conf behind"
# kubeadm knows only the volume that it had made itself.
for data; do
  for left in "${data:?}/member" "$data"/*.wal; do [ ! -e "$left" ] || run rm -r --one-file-system "$left"; done
done
rm -rf "$released" "$private/stopped" "$private/jobs/join"
