# shellcheck shell=bash
# Nodes keep all that they had, though kupgrade is killed while their Nodes are deleted.
# lab: 3 2

step "labels, annotations, taints and a cordon of every shape"
long=$(printf 'x%.0s' {1..63})
# shellcheck disable=SC2016 # none of it may be expanded, here or by kupgrade
for node in cp2 w2; do
  kubectl label node "$node" "a.b-c.example/$long=$long" yes=no empty= 1.30=1e3 node-role.kubernetes.io/odd= node-restriction.kubernetes.io/tier=gold
  kubectl annotate node "$node" "example.com/text=$(printf 'it'\''s "%s" `id` \\ \t\e[31m\n- ~ null: é ✓\n\nend' '$(id)')" \
    example.com/empty= 'example.com/json={"a": [1, null]}' cluster-autoscaler.kubernetes.io/scale-down-disabled=true
  kubectl taint node "$node" example.com/both=a:PreferNoSchedule bare:PreferNoSchedule node.kubernetes.io/own=1:PreferNoSchedule
done
kubectl taint node cp2 example.com/both=b:NoSchedule example.com/hard=yes:NoExecute
kubectl label node cp3 node.kubernetes.io/exclude-from-external-load-balancers-
kubectl taint node cp3 node-role.kubernetes.io/control-plane-
kubectl cordon cp3

step "an extra static pod, and Secrets encrypted with a key in pki/"
for node in cp1 w1; do
  on "$node" 'cat >/etc/kubernetes/manifests/extra.yaml <<YAML
---
{apiVersion: v1, kind: Pod, metadata: {name: extra, namespace: kube-system}, spec: {hostNetwork: true,
 terminationGracePeriodSeconds: 1, containers: [{name: extra, image: registry.k8s.io/busybox, command: [sleep, infinity]}]}}
YAML'
done
encrypt_secrets cp1 cp2 cp3

identities >before

story() {
  hold_back_node cp2
  start_apply
  for node in cp2 w2; do
    reaches "$node +register +waiting"
    kill_apply
    exits 1 kubectl get node "$node"
    step "killed with $node's Node deleted"
    if [[ $node == cp2 ]]; then
      step "and the runner is lost, with the checkpoint and backupDir"
      rm -r plan.yaml.checkpoint backups
      hold_back_node w2
      start_apply
      within 70 grep -qE "$node +install" background.log
    else
      hold_back_node none
      start_apply
      within 20 grep -qE "$node +install" background.log
    fi
  done
  ends 0
}

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML
judged 1.33.4 -- story

same "a Node is not as it was" "$(<before)" "$(identities)"
nothing_is_left
ls backups/*/{etcd.db,pki.tar}
kubectl -n kube-system wait --for condition=Ready pod/extra-cp1 pod/extra-w1
for node in cp1 cp2 cp3; do
  same "the Secret through $node" "written before the upgrade" \
    "$(kubectl --server "https://$node:6443" -n shop get secret marker -o 'jsonpath={.data.value}' | base64 -d)"
done
