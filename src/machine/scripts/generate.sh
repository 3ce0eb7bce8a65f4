# shellcheck shell=sh
# generate PATCHES CONFIG [VERSION SOURCE MIRROR SWITCH]: the manifests that kubeadm would write, beside
# those that are here. CONFIG is empty on a worker. With a VERSION, it is that kubeadm, and not the
# installed one. Runs in a mount namespace of its own.
. ./lib.sh
patches=$1 config=$2

if [ -n "$patches" ]; then
  [ -d "$patches" ] || fail "the plan's directory of patches, $patches, is not on this machine"
  for file in "$patches"/kubeletconfiguration*; do emit_file "kubelet-patch:$(basename "$file" | tr -d ' ')" "$file"; done
fi
[ -n "$config" ] || exit 0

components="etcd kube-apiserver kube-controller-manager kube-scheduler"
for name in $components; do emit_file "live:$name" "$manifests/$name.yaml"; done
make_unseen_scratch
kubeadm=kubeadm
if [ $# -gt 2 ]; then
  version=$3 source=$4 mirror=$5 switch=$6 store=$scratch/packages kubeadm=$scratch/kubeadm
. ./packages.sh
  "${source}_refresh"
  "${source}_extract" kubeadm "$kubeadm"
  chmod 755 "$kubeadm"
fi
mount -t tmpfs kupgrade "$manifests"
printf '%s\n' "$config" >"$scratch/config.yaml"
"$kubeadm" init phase control-plane all --config "$scratch/config.yaml" >&2
"$kubeadm" init phase etcd local --config "$scratch/config.yaml" >&2
for name in $components; do emit_file "generated:$name" "$manifests/$name.yaml"; done
