# shellcheck shell=bash
# A dry run and each refusal change nothing; then a blocked drain is undone, and a second apply is idle.
# lab: 1 2

# Everything that stays the same on a quiet cluster.
everything() {
  kubectl get nodes -o json | jq '.items[] | .metadata.uid, .metadata.labels, .metadata.annotations, .spec'
  kubectl get pods,secrets,configmaps,deployments,daemonsets,clusterroles,clusterrolebindings -A -o json |
    jq -r '.items[] | "\(.kind) \(.metadata.uid) \(if .kind == "Pod" then "" else .metadata.resourceVersion end)"'
  for node in cp1 w1 w2; do
    on "$node" "find / /var/lib/kubelet -xdev \( -path /var/log -o -path /var/lib/etcd -o -path /var/lib/kubelet/pods -o -path /var/lib/wtmpdb \) -prune \
      -o -type f -printf '%p %s %T@\n' -o -printf '%p\n' | sort" | sed "s/^/$node /"
  done
  find . ! -name output ! -name before ! -path './state/kupgrade/logs*' | sort
}

plan_for() { plan <<<"{version: $1, controlPlane: [cp1], workers: [${2:-w1, w2}]," && echo "}" >>plan.yaml; }

plan_for 1.33.4
mkdir -p state/kupgrade
everything >before
exits 0 kupgrade apply plan.yaml --dry-run
says 'cp1 is the only control plane, so it goes in place'
exits 2 kupgrade logs plan.yaml
exits 2 kupgrade apply plan.yaml
says 'no terminal'

refused() {
  plan_for "${@:2}"
  exits 3 apply
  says "blocker\[$1\]"
}
refused version-downgrade 1.32.0
refused version-skip 1.34.3
refused host-mismatch 1.33.4 '{name: w1, host: w2}, {name: w2, host: w1}'
refused package-unavailable 1.33.9
same "something was changed" "$(<before)" "$(everything)"
exits 0 kupgrade logs plan.yaml
says 'no kubeadm 1.33.9'

step "a PodDisruptionBudget that blocks w1's drain"
kubectl -n shop create deployment db --image registry.k8s.io/busybox --replicas 0 -- sleep infinity
kubectl -n shop patch deployment db -p '{"spec": {"replicas": 1, "template": {"spec": {"terminationGracePeriodSeconds": 1, "nodeSelector": {"kubernetes.io/hostname": "w1"}}}}}'
kubectl -n shop create poddisruptionbudget keep-db --selector app=db --min-available 1
kubectl -n shop rollout status deployment/db
plan <<'YAML'
version: 1.33.4
controlPlane: [cp1]
workers: [w1, w2]
timeouts: { drain: 40s }
allow: [pdb-blocks-drain:shop/keep-db]
YAML

story() {
  uid=$(field w1 .metadata.uid)
  exits 1 apply
  says 'error: w1: drain failed: PodDisruptionBudget shop/keep-db blocks the eviction of pod shop/db-'
  same "w1 is still cordoned" "" "$(field w1 .spec.unschedulable)"
  same "w1 was replaced" "$uid" "$(field w1 .metadata.uid)"
  on w1 'test -f /etc/kubernetes/kubelet.conf && systemctl is-active kubelet'
  kubectl -n shop delete poddisruptionbudget keep-db
  apply
}
judged 1.33.4 -- story

step "a second apply"
uids >before
cp plan.yaml.checkpoint journal
exits 0 apply
says 'nothing to do'
same "a Node was replaced" "$(<before)" "$(uids)"
cmp journal plan.yaml.checkpoint
