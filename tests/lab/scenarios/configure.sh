# shellcheck shell=bash
# Changes to the ConfigMaps are rolled out, with a kill midway. A bad one stops at the first node, and some are refused.
# lab: 3 2

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML

cluster_config() { edit_config kubeadm-config ClusterConfiguration "$1"; }
api_server() { cluster_config "/^apiServer:/,/^[b-z]/{/^ /d;s#^apiServer:.*#apiServer: $1#}"; }
pids() { for node in cp1 cp2 cp3; do on "$node" "pidof $*"; done; }
all_pods() { kubectl get pods -A -o json | jq -r '.items[] | select(.metadata.ownerReferences[0].kind != "Node") | .metadata.uid' | sort; }

step "an API server flag, a name in its certificate and a kubelet setting, with no record yet"
api_server '{certSANs: [k8s.example.com], extraArgs: [{name: event-ttl, value: 2h}]}'
edit_config kubelet-config kubelet '1i maxPods: 90'
exits 0 configure --dry-run
says 'event-ttl.*2h'
says 'k8s\.example\.com'
says 'maxPods.*90'
pods=$(all_pods) others=$(pids etcd)
show_commands configure
judged 1.32.3 --changes=cp{1,2,3}/{kube-apiserver/flags/event-ttl,certificates/apiserver} --changes={cp{1,2,3},w{1,2}}/kubelet/config/maxPods -- configure
api_was_down_at_most 1
ran_as_shown
same "pods were evicted" "$pods" "$(all_pods)"
same "etcd was restarted" "$others" "$(pids etcd)"
for node in cp1 cp2 cp3; do kubectl --server "https://$node:6443" --tls-server-name k8s.example.com get --raw /readyz; done
exits 0 configure
says 'nothing to do'

step "a flag that does not exist"
others=$(on cp2 'pidof kube-apiserver')
api_server '{certSANs: [k8s.example.com], extraArgs: [{name: event-ttl, value: 2h}, {name: no-such-flag, value: x}]}'
fails() {
  exits 1 configure
  says 'cp1.*unknown flag: --no-such-flag'
  kubectl --server https://cp1:6443 get --raw /readyz
  api_server '{certSANs: [k8s.example.com], extraArgs: [{name: event-ttl, value: 2h}]}'
  configure
}
judged 1.32.3 -- fails
api_was_down_at_most 1
same "cp2 was restarted" "$others" "$(on cp2 'pidof kube-apiserver')"

step "a subnet, the endpoint and etcd's directory are refused"
kubectl -n kube-system get configmap kubeadm-config -o json >as-it-was.json
cluster_config 's#serviceSubnet: .*#serviceSubnet: 10.112.0.0/12#; s#dataDir: .*#dataDir: /srv/etcd#; s#controlPlaneEndpoint: .*#controlPlaneEndpoint: k8s.example.com:6443#'
exits 3 configure
says 'changes a subnet'
says "changes etcd's directory"
says 'changes controlPlaneEndpoint'
jq 'del(.metadata.resourceVersion)' as-it-was.json | kubectl replace -f -

step "a hand edit blocks, until the plan keeps it; a flag that is taken out goes; and the command is killed midway"
edit_manifest cp2 kube-apiserver '/- kube-apiserver/a\    - --v=2'
api_server '{certSANs: [k8s.example.com]}'
exits 3 configure
says 'manifest-drift'
echo 'drift: keep' >>plan.yaml
killed() {
  start configure
  reaches 'cp2 +configure'
  sleep 5
  kill_apply
  configure
}
judged 1.32.3 --changes=cp{1,2,3}/kube-apiserver/flags/event-ttl -- killed
api_was_down_at_most 1
on cp2 'grep -qe --v=2 /etc/kubernetes/manifests/kube-apiserver.yaml'
nothing_is_left
nodes_are_clean
