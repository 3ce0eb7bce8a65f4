# shellcheck shell=bash
# During a run, one member of a pool vanishes and another arrives; a join that fails is tried again.
# lab: 1 2

lab create w3 1.32.3 >/dev/null
cat >scale <<'SH'
#!/bin/sh -e
[ "$KUPGRADE_NODE" = w1 ] || exit 0
ssh w3 sudo "$(ssh cp1 sudo kubeadm token create --print-join-command)"
kubectl label node w3 node-role.kubernetes.io/worker=
kubectl wait node w3 --for condition=Ready
lab destroy w2
kubectl delete node w2
kubectl delete pods -A --field-selector spec.nodeName=w2 --force
SH
chmod +x scale
plan <<'YAML'
version: 1.32.3
revision: two
workers: [{ pool: all, selector: node-role.kubernetes.io/worker }]
hooks:
  afterNode: ./scale
  # A leftover of this kind fails kubeadm's own preflight, until a reset clears it.
  maintain: { run: 'test "$KUPGRADE_NODE" = w1 || touch /etc/kubernetes/bootstrap-kubelet.conf', remote: true }
YAML
exits 0 apply
says 'w3 arrived'
says 'w3 +join +clearing a failed join'
same "the workers" "w1 two w3 two" "$(kubectl get nodes -l node-role.kubernetes.io/worker -o 'jsonpath={range .items[*]}{.metadata.name} {.metadata.annotations.kupgrade/revision} {end}' | xargs)"
judged 1.32.3 -- exits 0 apply
says 'nothing to do'
