# shellcheck shell=sh
# kubeadm RUN VERSION ARGUMENT...: runs the target's kubeadm.
. ./lib.sh
work_in "$1"
use_kubeadm "$2"
shift 2
"$kubeadm" "$@"
