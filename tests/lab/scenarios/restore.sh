# shellcheck shell=bash
# A cluster loses its etcd mid-run. The procedure in docs/recovery.md brings it back, as written.
# lab: 3 2

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML
exits 4 apply --stop-after 1
kubectl -n shop create secret generic later

step "every member's data is gone"
for node in cp{1..3}; do
  on "$node" 'systemctl stop kubelet; pkill -9 -x etcd; rm -rf /var/lib/etcd/member; systemctl start kubelet'
  ssh "$node" 'sudo install /dev/stdin /usr/local/bin/etcdutl' <"$LAB_DIR/cache/bin/etcdutl"
done
exits 1 kubectl -n shop get secret marker --request-timeout 5s

step "cp1 has lost its keys too"
on cp1 'rm -r /etc/kubernetes/pki/*'
ssh cp1 'cat >pki.tar' <"$(echo backups/*/pki.tar)"
on cp1 "$(quoted docs/recovery.md 'tar ')"

step "the procedure; its first block holds the operator's own values"
backup=$(echo backups/*) control_planes="cp1 cp2 cp3" workers="w1 w2" plan=plan.yaml bash -x <(
  sed -n '/^## Restoring/,$p' "$LAB_SRC/../../docs/recovery.md" | awk '/^```$/ { on = 0 } on; /^```sh$/ { on = blocks++ }'
)

for node in cp{1..3}; do
  within 120 kubectl --server "https://$node:6443" get --raw /readyz
  same "the Secret through $node" "written before the upgrade" \
    "$(kubectl --server "https://$node:6443" -n shop get secret marker -o 'jsonpath={.data.value}' | base64 -d)"
done
exits 1 kubectl -n shop get secret later
nothing_is_left
nodes_are_clean

step "the upgrade can then be made again"
within 120 kubectl wait node --all --for condition=Ready
kubectl -n shop rollout status deployment --timeout 120s
judged 1.33.4 -- apply
nothing_is_left
nodes_are_clean
