# kubeadm RUN VERSION PLAN_PATCHES PATCHES KUBELET_SERVER ARGUMENT...: the target's `kubeadm upgrade`.
. ./lib.sh
work_in "$1"
use_kubeadm "$2"
. ./overrides.sh
write_patches "$3" "$4"
kubelet_server=$5
shift 5
kubeadm_upgrade "$@"
