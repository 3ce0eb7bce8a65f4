# shellcheck shell=sh
# kubeadm RUN VERSION ARGUMENT...: the target's `kubeadm upgrade`.
. ./lib.sh
work_in "$1"
use_kubeadm "$2"
shift 2
kubeadm_upgrade "$@"
