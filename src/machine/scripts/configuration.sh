# shellcheck shell=sh
# The files in which this machine's static pods and kubelet are configured, for the paths that they name.
. ./lib.sh
number=0
for file in "$manifests"/*; do emit_file "manifest:$((number += 1))" "$file"; done
{
  kubelet_arguments
  systemctl show -p FragmentPath,DropInPaths,EnvironmentFiles kubelet
  config=$(kubelet_arguments | tr '\n' ' ' | sed -n 's/.* --config[= ]\([^ ]*\).*/\1/p')
  cat "${config:-/var/lib/kubelet/config.yaml}" /var/lib/kubelet/kubeadm-flags.env 2>/dev/null || true
} | emit kubelet
