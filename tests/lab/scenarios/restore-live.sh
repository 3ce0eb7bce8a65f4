# shellcheck shell=bash
# A cluster that works is restored: after a soak, with the snapshot that a node has; and from no more than the first release kept, with its edits.
# lab: 1 2 1.33.4

lab live-in
plan <<'YAML'
version: 1.34.3
strategy: in-place
drift: keep
controlPlane: [cp1]
workers: [w1, w2]
YAML

# there_and_back COMMAND...: which runs in between.
there_and_back() {
  apply
  write later
  local revision flags=()
  revision=$(kubectl -n shop get secret later -o 'jsonpath={.metadata.resourceVersion}')
  "$@"
  exits 0 restore "${flags[@]}"
  has_written marker
  exits 1 has_written later
  step "a watch from before the restore is told to list again"
  exits 0 kubectl get --raw "/api/v1/namespaces/shop/secrets?watch=1&timeoutSeconds=5&resourceVersion=$revision"
  says '"code":410'
  on cp1 'ls /var/lib/kupgrade/snapshots/*.replaced-*/srv/etcd/member/snap/db'
}

lose_the_checkpoint() {
  tar -xOf backups/*/node-cp1.tar etc/kubernetes/manifests/kube-apiserver.yaml | grep emulated-version
  rm backups/*/etcd.{db,json} plan.yaml.checkpoint
}
step "after a soak, whose snapshot and files are the ones that are kept"
echo 'soak: 1s' >>plan.yaml
judged_restore 1.33.4 -- there_and_back lose_the_checkpoint
on cp1 '! grep -rE "emulated|soaking" /etc/kubernetes/manifests'
sed -i /^soak/d plan.yaml
nothing_is_left
nodes_are_clean

as_the_first_release() {
  local backups=(backups/*)
  flags=(--run "${backups[-1]#*/}")
  rm -f backups/*/{etcd.json,node-*.tar} plan.yaml.checkpoint
  on cp1 'rm /var/lib/kupgrade/snapshots/*.json'
}
judged_restore 1.33.4 -- there_and_back as_the_first_release
edits_work cp1
nothing_is_left
nodes_are_clean
