# The files in which this machine's static pods and kubelet are configured, for the paths that they name.
. ./lib.sh
number=0
for file in "$manifests"/*; do emit_file "manifest:$((number += 1))" "$file"; done
{
  kubelet_arguments
  kubelet_unit_files
  cat "$(kubelet_config_file)" /var/lib/kubelet/kubeadm-flags.env 2>/dev/null || true
} | emit kubelet
