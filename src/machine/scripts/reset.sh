# shellcheck shell=sh
# reset RUN CRI_SOCKET CERTIFICATES_DIR
. ./lib.sh
. ./volumes.sh
work_in "$1"
socket=$2 certificates=$3
kubeadm=$work/kubeadm
[ -x "$kubeadm" ] || kubeadm=kubeadm

# First, or it would restart etcd on the emptied data directory.
run systemctl stop kubelet
release_volumes
data=
[ ! -f "$manifests/etcd.yaml" ] || data=$(flag_of etcd data-dir)
# The member has left already. With no kubeconfig, kubeadm does not spend two minutes on it.
run "$kubeadm" reset --force --kubeconfig "$work/no-kubeconfig" --cert-dir "$certificates" --cri-socket "$(runtime_socket "$socket")"

[ ! -e /etc/kubernetes/kubelet.conf ] || fail "kubeadm reset left /etc/kubernetes/kubelet.conf behind"
[ -z "$data" ] || [ ! -e "$data/member" ] || fail "kubeadm reset left etcd's data in $data"
rm -rf "$released" "$private/stopped" "$private/jobs/join"
