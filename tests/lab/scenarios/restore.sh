# shellcheck shell=bash
# Every member's data is lost, after a finished minor and in the middle of the next try; `restore` brings the cluster back.
# lab: 3 2

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML

lose_etcd() {
  write later
  for node in cp{1..3}; do
    on "$node" 'systemctl stop kubelet; pkill -9 -x etcd || true; rm -rf /var/lib/etcd/member; systemctl start kubelet'
  done
}
is_restored() {
  for node in cp{1..3}; do
    same "the Secret through $node" "written before the upgrade" \
      "$(kubectl --server "https://$node:6443" -n shop get secret marker -o 'jsonpath={.data.value}' | base64 -d)"
  done
  exits 1 has_written later
  step "the controllers act on what is there now"
  kubectl -n shop rollout restart deployment web
  kubectl -n shop rollout status deployment web --timeout 180s
}
machines() { for node in cp{1..3}; do on "$node" 'sha256sum /etc/kubernetes/manifests/*; systemctl show -p MainPID kubelet; find /var/lib -maxdepth 2 -path "*/kupgrade*"'; done; }

after_a_finished_minor() {
  apply
  lose_etcd

  step "a damaged snapshot, a control plane that does not answer, and no terminal"
  local snapshot before
  snapshot=$(echo backups/*/etcd.db) before=$(machines)
  cp "$snapshot" whole.db
  printf damage | dd of="$snapshot" bs=1 seek=20000 conv=notrunc status=none
  exits 3 restore
  says 'etcd.db is damaged'
  cp whole.db "$snapshot"
  sed 's/cp3\]/{name: cp3, host: "cp3:1"}]/' plan.yaml >unreachable.yaml
  exits 3 kupgrade restore unreachable.yaml --yes --checkpoint plan.yaml.checkpoint
  says '--dead cp3'
  exits 2 kupgrade restore plan.yaml
  says 'is .* old'
  same "the machines" "$before" "$(machines)"

  step "cp1 has lost its keys too; and killed while the members are restored"
  on cp1 'rm -r /etc/kubernetes/pki/*'
  start restore
  reaches 'cluster +restore '
  within 120 on cp2 'ls /etc/kubernetes/manifests/kupgrade-*'
  kill_apply
  exits 1 grep -E 'cluster +start ' background.log
  exits 0 restore
  is_restored
}
judged_restore 1.32.3 -- after_a_finished_minor
nothing_is_left
nodes_are_clean
exits 0 restore
says 'nothing to do'

from_the_middle() {
  start_apply
  reaches 'cp2 +join'
  kill_apply
  lose_etcd
  on cp3 'cp /etc/kubernetes/manifests/etcd.yaml{,.bak}'
  exits 0 restore
  is_restored
}
step "from the middle of a run"
judged_restore 1.32.3 -- from_the_middle
nothing_is_left
nodes_are_clean

step "the upgrade can then be made again"
judged 1.33.4 -- apply
nothing_is_left
nodes_are_clean
