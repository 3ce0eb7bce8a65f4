# shellcheck shell=bash
# A node whose pod network breaks stops the run, cordoned; and a kube-proxy that was removed stays away.
# lab: 1 2

step "w2's maintenance leaves a rule that drops its pods' traffic"
rule='FORWARD -t mangle -s 10.244.102.0/24 -j DROP'
on w2 'touch /root/break'
plan <<YAML
version: 1.32.3
revision: two
workers: [w2]
timeouts: { ready: 90s }
hooks:
  maintain: { run: '[ ! -e /root/break ] || { rm /root/break && iptables -I $rule; }', remote: true }
YAML
story() {
  exits 1 apply
  says 'pod network'
  same "w2's cordon" true "$(field w2 .spec.unschedulable)"
  on w2 "iptables -D $1"
  apply
}
judged 1.32.3 -- story "$rule"

# Services must go on working, or CoreDNS could not reach the API. A copy under another name stands in for Cilium.
step "another product takes kube-proxy's place"
kubectl -n kube-system get configmap/kube-proxy daemonset/kube-proxy -o json | jq '.items[] |= (
  .metadata = {name: "site-proxy", namespace: "kube-system"} | del(.status)
  | (.spec.selector.matchLabels, .spec.template.metadata.labels | objects) = {app: "site-proxy"}
  | (.spec.template.spec.volumes[]?.configMap | objects).name = "site-proxy")' >site-proxy.json
kubectl -n kube-system delete configmap/kube-proxy daemonset/kube-proxy --cascade=foreground
kubectl create -f site-proxy.json
kubectl -n kube-system rollout status daemonset/site-proxy --timeout 120s

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1]
workers: [w1, { name: w2, strategy: in-place }]
YAML
judged 1.33.4 -- apply
same "what has come back" "" "$(kubectl -n kube-system get configmap/kube-proxy daemonset/kube-proxy --ignore-not-found -o name)"
same "CoreDNS" registry.k8s.io/coredns/coredns:v1.12.0 \
  "$(kubectl -n kube-system get deployment coredns -o 'jsonpath={.spec.template.spec.containers[0].image}')"
nothing_is_left
nodes_are_clean
