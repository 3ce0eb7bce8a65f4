# kubeadm RUN VERSION PLAN_PATCHES PATCHES KUBELET_SERVER [ARGUMENT...]: the target's `kubeadm upgrade`, if there
# are arguments. A $config is uploaded before that.
. ./lib.sh
work_in "$1"
use_kubeadm "$2"
. ./overrides.sh
write_patches "$3" "$4"
kubelet_server=$5
shift 5
if [ -n "${config:-}" ]; then
  printf '%s\n' "$config" >"$private/advancing.yaml"
  [ -z "${adds_super_admin:-}" ] || run "$kubeadm" init phase kubeconfig super-admin --config "$private/advancing.yaml"
  # From 1.29 this also binds the group that admin.conf gets when it is next renewed.
  run "$kubeadm" init phase upload-config kubeadm --config "$private/advancing.yaml"
fi
[ $# = 0 ] || kubeadm_upgrade "$@"
