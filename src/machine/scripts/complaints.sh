# shellcheck shell=sh
# The last complaints of the kubelet, and of each program of the control plane that is not running.
. ./lib.sh
{
  journalctl -u kubelet -n 300 -o cat --no-pager | grep -iE '^[EF][0-9]{4} |^error|^unknown|failed' | tail -n 6 | sed 's/^/kubelet: /'
  for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    if [ -f "$manifests/$name.yaml" ] && ! grep -qsx "$(echo "$name" | cut -c1-15)" /proc/[0-9]*/comm; then
      find /var/log/pods -path "*/kube-system_$name-*/$name/*.log" -printf '%T@ %p\n' | sort -n | tail -n 1 | cut -d' ' -f2- |
        xargs -r tail -n 3 | cut -d' ' -f4- | sed "s/^/$name: /"
    fi
  done
} 2>/dev/null | emit log
