# shellcheck shell=sh
# The last complaints of the kubelet, and of each program of the control plane that is not running.
. ./lib.sh
{
  journalctl -u kubelet -n 300 -o cat --no-pager | grep -iE '^[EF][0-9]{4} |^error|^unknown|failed' | grep -vE '^I[0-9]{4} ' | tail -n 6 | sed 's/^/kubelet: /'
  for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do last_words "$name"; done
} 2>/dev/null | emit log
