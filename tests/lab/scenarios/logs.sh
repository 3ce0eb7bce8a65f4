# shellcheck shell=bash
# A run shows its work: the dry run's commands, the log, the cause of a wait and of a failure, and the backup.
# lab: 1 2

export KUPGRADE_SUDO_PASSWORD=correct-horse
cat >plan.yaml <<'YAML'
version: 1.33.4
controlPlane: [cp1]
workers: [w1, { name: w2, strategy: in-place }]
hooks:
  before: 'cat "$KUBECONFIG"; cat password'
  detach: { run: 'echo "on $(hostname)"; cat /etc/kubernetes/pki/sa.key 2>/dev/null || true', remote: true }
  afterNode: 'echo "$KUPGRADE_NODE $KUPGRADE_OUTCOME" >>told'
  onFailure: 'echo "failure $KUPGRADE_NODE $KUPGRADE_STEP" >>told'
  onFinish: 'echo "finish $KUPGRADE_OUTCOME" >>told'
YAML
echo "$KUPGRADE_SUDO_PASSWORD" >password
encrypt_secrets cp1
on cp1 'mkdir -p /etc/kubernetes/tmp/kubeadm-backup-etcd-older'
on cp1 'sed -n 2p /etc/kubernetes/pki/ca.key; sed -n 2p /etc/kubernetes/pki/sa.key; grep -o "secret: .[^\"]*" /etc/kubernetes/pki/secrets/encryption.yaml | cut -c10-' >secrets
kubectl config view --raw -o 'jsonpath={.users[0].user.client-key-data}' | cut -c100-160 >>secrets
cat password >>secrets
on cp1 'cat /etc/kubernetes/manifests/kube-apiserver.yaml' >manifest
require_sudo_password w1 "$KUPGRADE_SUDO_PASSWORD"

step "an upgrade, with dpkg's lock held on w2 for a while"
exits 0 apply --dry-run -v
says '^    w1 +kubeadm reset --force'
show_commands
test ! -e state
story() {
  on w2 "systemd-run --unit holder perl -e 'open(my \$f, q(>), q(/var/lib/dpkg/lock-frontend)); my \$l = pack(q(ssx4qqi), 1, 0, 0, 0, 0); fcntl(\$f, 7, \$l) or die; sleep 999'"
  start_apply
  reaches 'cp1 +stage'
  kupgrade logs plan.yaml --follow >followed &
  local follower=$!
  reaches 'w1 +join'
  within 30 sh -c "kubectl -n kube-system get secrets -l kupgrade/run -o 'jsonpath={.items[0].data.token-secret}' | base64 -d | grep . >>secrets"
  reaches 'w2 +install +waiting: the install job: .*held by process [0-9]+ \(perl\)'
  on w2 'systemctl stop holder'
  ends 0
  wait "$follower"
}
judged 1.33.4 -- story
nothing_is_left
on cp1 'test -d /etc/kubernetes/tmp/kubeadm-backup-etcd-older'
same "what hooks were told" "cp1 upgraded,w1 upgraded,w2 upgraded,finish upgraded" "$(paste -sd, told)"

step "the log"
kupgrade logs plan.yaml >log
same "what --follow printed" "$(<log)" "$(<followed)"
kupgrade logs plan.yaml --node w1 >output
says 'w1 +join +w1 \| This node has joined the cluster'
says 'w1 +reset +w1 \$ reset.sh .* → exit status 0, in [0-9.]+s'
says 'w1 +detach +w1 \| on w1'
says 'w1 +delete +\(API\) DELETE /api/v1/nodes/w1 → 200 OK'
never_says '^[^ ]+ w2 '
kupgrade logs plan.yaml --node cp1 --step advance >output
says 'SUCCESS! .* was upgraded to "v1.33.4"'
same "who may read it" "700 600" "$(stat -c %a state/kupgrade/logs/* state/kupgrade/logs/*/* | xargs)"
ran_as_shown

step "the report; and no secret anywhere"
kupgrade report plan.yaml >output
for part in 'https://api.lab:6443' 'process [0-9]+.*kupgrade apply plan.yaml --yes' 'kubeadm reset --force'; do says "$part"; done
same "the secrets to look for" 6 "$(grep -c ........ secrets)"
same "files with a secret" "" "$(grep -rlFf secrets state/kupgrade/logs output plan.yaml.checkpoint background.log || true)"

step "the backup"
backup=$(echo state/kupgrade/2*)
same "its files" "etcd.db etcd.json kept-w1.tar node-cp1.tar node-w1.tar node-w2.tar pki.tar" "$(cd "$backup" && echo *)"
same "the API server's manifest" "$(<manifest)" "$(tar -xOf "$backup/node-cp1.tar" etc/kubernetes/manifests/kube-apiserver.yaml)"
tar -tf "$backup/node-cp1.tar" etc/kubernetes/pki/secrets/encryption.yaml
for node in cp1 w1 w2; do
  tar -tf "$backup/node-$node.tar" var/lib/kubelet/{config.yaml,kubeadm-flags.env} etc/kubernetes/kubelet.conf >/dev/null
done

step "a full disk on w2"
sed -i 's/^controlPlane:.*/revision: two/; s/^workers:.*/workers: [w2]/' plan.yaml
rm told
on w2 'mkdir -p /var/lib/kupgrade; mount -t tmpfs -o size=4k full /var/lib/kupgrade; head -c 4096 /dev/zero >/var/lib/kupgrade/filler'
exits 1 apply --allow low-disk
says '^error: w2: stage failed: the disk is full: there is no room in /var/lib/kupgrade$'
same "what hooks were told" "failure w2 stage,finish failed" "$(paste -sd, told)"
on w2 'umount /var/lib/kupgrade'

step "a hook that prints 1 GB, and then a kubelet that does not start"
sed -i 's/^revision:.*/&\nstrategy: in-place\nreboot: true\ntimeouts: { ready: 45s }/' plan.yaml
sed -i 's/^hooks:/&\n  maintain: "yes 0123456789abcdefghij | head -c 1G; echo; echo the end of the flood"/' plan.yaml
sed -i 's#^  detach:.*#  detach: { run: "echo KUBELET_EXTRA_ARGS=--max-pods=many >/etc/default/kubelet", remote: true }#' plan.yaml
start_apply
reaches 'w2 +install'
peak=$(awk '/^VmHWM/ { print $2 }' "/proc/$(apply_pid)/status")
ends 1
((peak < 150000)) || fail "it took $peak KB"
same "the first of the kubelet's lines" 1 "$(grep -m1 '^  kubelet: ' output | grep -c 'invalid argument .*many')"
kupgrade logs plan.yaml --step maintain | tail -n 5 >output
says '\| the end of the flood'
(($(du -sk state/kupgrade/logs | cut -f1) < 10000)) || fail "the log is not bounded"
