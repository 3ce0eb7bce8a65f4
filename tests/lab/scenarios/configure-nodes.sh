# shellcheck shell=bash
# `configure` on one control plane: its question, kube-proxy, etcd, a setting that needs a drain, and ones that do not work.
# lab: 1 2

plan <<'YAML'
version: 1.32.3
controlPlane: [cp1]
workers: [w1, w2]
YAML

proxy_config() { edit_config kube-proxy config.conf "$1"; }
kubelet_config() { edit_config kubelet-config kubelet "$1"; }

step "with no record, it asks about a difference"
on w1 'echo "podPidsLimit: 5000" >>/var/lib/kubelet/config.yaml; systemctl restart kubelet'
exits 3 configure
answers '[y/N]' y 'kupgrade configure plan.yaml' 2
says 'On w1, .*has podPidsLimit: 5000.*Take what they have'
on w1 '! grep podPidsLimit /var/lib/kubelet/config.yaml'

step "kube-proxy, the scheduler and etcd"
proxy_config 's/^metricsBindAddress:.*/metricsBindAddress: 0.0.0.0:10249/'
edit_config kubeadm-config ClusterConfiguration 's/^scheduler:.*/scheduler: {extraArgs: [{name: v, value: "2"}]}/
  s#^    dataDir: .*#&\n    extraArgs: [{name: snapshot-count, value: "9000"}]#'
rm -r state
show_commands configure
judged 1.32.3 --changes=cp1/{kube-scheduler/flags/v,etcd/flags/snapshot-count} -- configure
ran_as_shown
for node in cp1 w1 w2; do curl -fsS --noproxy '*' -m 5 -o /dev/null "http://$node:10249/metrics"; done
exits 0 configure
says 'nothing to do'

step "kube-proxy is asked first, and goes back if it fails all the same"
proxy_config 's/^mode:.*/mode: no-such-mode/'
exits 3 configure
says 'kube-proxy refuses .*no-such-mode'
proxy_config 's/^mode:.*/mode: ""/; s#kubeconfig: .*#kubeconfig: /no/such/file#'
exits 1 configure
says '/no/such/file'
says 'kube-proxy runs again'
exits 0 configure
kubectl -n kube-system rollout status daemonset kube-proxy --timeout 60s

step "a kubelet that does not start gets its old file"
kubelet_config '/^imageGCHighThresholdPercent/c imageGCHighThresholdPercent: 150'
fails() {
  exits 1 configure
  says 'imageGCHighThresholdPercent'
  kupgrade abort plan.yaml --yes
}
judged 1.32.3 -- fails

step "a setting that needs a drain"
kubelet_config '/^imageGCHighThresholdPercent/c imageGCHighThresholdPercent: 100\ntopologyManagerPolicy: best-effort'
exits 0 configure --dry-run
says 'topologyManagerPolicy needs a drain'
judged 1.32.3 --changes={cp1,w1,w2}/kubelet/config/topologyManagerPolicy -- configure
nothing_is_left
nodes_are_clean
