# shellcheck shell=bash
# The dry run finds what has broken other people's upgrades, and each hint works; then an upgrade overwrites the edits.
# lab: 1 1

manifests=/etc/kubernetes/manifests
# write_plan DRIFT [ALLOWANCE]
write_plan() {
  plan <<YAML
version: 1.33.4
strategy: in-place
drift: $1
allow: [${2:-}]
controlPlane: [cp1]
workers: [w1]
YAML
}
# blocked_by ID: and by nothing else.
blocked_by() {
  exits 3 apply --dry-run
  same "the blockers" "blocker[$1]" "$(grep -o '^blocker\[[^]]*\]' output | sort -u)"
}
passes() { exits 0 apply --dry-run; }
# line_of COMPONENT TEXT: its number in cp1's manifest.
line_of() { on cp1 "grep -nF -- '$2' $manifests/$1.yaml | cut -d: -f1"; }
# publish IMAGE TAG NEW_TAG
publish() { cp "$LAB_DIR/cache/www/registry/v2/$1/manifests/"{"$2","$3"}; }
coredns_image() { kubectl -n kube-system get deployment coredns -o 'jsonpath={.spec.template.spec.containers[0].image}'; }

# w1's pods need somewhere to go.
kubectl taint node cp1 node-role.kubernetes.io/control-plane-
write_plan refuse
passes

step "sudo keeps a proxy, on which nothing listens"
for node in cp1 w1; do
  on "$node" 'printf "%s\n" https_proxy=http://10.99.0.1:3128 no_proxy=pkgs.k8s.io,dl.k8s.io,registry.k8s.io >>/etc/environment
    echo "Defaults env_keep += \"https_proxy no_proxy\"" >/etc/sudoers.d/proxy'
  on "$node" 'printenv https_proxy'
done
findings() { grep -oE '^(blocker|warning)\[[^]]*\]' output | sort || true; }
without_proxy=$(findings)
passes
same "the findings" "$without_proxy" "$(findings)"
write_plan keep

step "an admission policy refuses what kubeadm would do to kube-proxy"
kubectl apply -f - <<'YAML'
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: frozen}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [daemonsets]}]},
  validations: [{expression: "object.metadata.name != 'kube-proxy'", message: kube-proxy is frozen}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: frozen}, spec: {policyName: frozen, validationActions: [Deny]}}
YAML
may_update() { kubectl -n kube-system annotate daemonset kube-proxy tried=yes --dry-run=server; }
may_not_update() { ! may_update; }
within 30 may_not_update
blocked_by upgrade-refused
says 'kube-proxy is frozen'
kubectl delete validatingadmissionpolicybinding frozen
within 30 may_update
passes

step "the scheduler's image is pinned"
publish kube-scheduler v1.32.3 v1.32.3-site1
edit_manifest cp1 kube-scheduler '/image: /s/$/-site1/'
blocked_by pinned-image
line=$(line_of kube-scheduler -site1)
says "$manifests/kube-scheduler.yaml:$line\b"
edit_manifest cp1 kube-scheduler "${line}s/-site1//"
passes

step "the API server has a flag that 1.33 has dropped"
edit_manifest cp1 kube-apiserver '/--client-ca-file=/a\    - --cloud-provider=external'
blocked_by removed-flag
line=$(line_of kube-apiserver --cloud-provider)
says "$manifests/kube-apiserver.yaml:$line\b"
edit_manifest cp1 kube-apiserver "${line}d"
passes

step "cp1's kubelet.conf is a copy of admin.conf"
on cp1 'cp /etc/kubernetes/{admin,kubelet}.conf; systemctl restart kubelet'
within 60 kubectl get --raw /api/v1/nodes/cp1/proxy/healthz
blocked_by node-prerequisite
never_says host-mismatch
command='kubeadm kubeconfig user --org system:nodes --client-name system:node:cp1'
says "$command"
says /etc/kubernetes/kubelet.conf
on cp1 "$command >/etc/kubernetes/kubelet.conf; systemctl restart kubelet"
within 60 kubectl get --raw /api/v1/nodes/cp1/proxy/healthz
passes

step "CoreDNS is on a tag of the owner's"
publish coredns/coredns v1.11.3 v1.11.3-site7
pinned=$(coredns_image)-site7
kubectl -n kube-system set image deployment/coredns "coredns=$pinned"
kubectl -n kube-system rollout status deployment/coredns --timeout 120s
blocked_by pinned-image
says 'allow: \[pinned-image:kube-system/coredns\]'
write_plan keep pinned-image:kube-system/coredns
passes

step "a CPU policy waits in the ConfigMap, and the API server has two flags that kubeadm knows nothing of"
edit_object configmap kubelet-config '.data.kubelet += "cpuManagerPolicy: static\nkubeReserved:\n  cpu: 100m\n"'
on cp1 "install -D -m 600 /dev/stdin /etc/kubernetes/encryption/config.yaml <<<'---
  {apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration,
  resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: one, secret: \"$(head -c 32 /dev/urandom | base64)\"}]}}, {identity: {}}]}]}'"
edit_manifest cp1 kube-apiserver '/--client-ca-file=/a\    - --encryption-provider-config=/etc/kubernetes/encryption/config.yaml\n    - --event-ttl=2h
/^    volumeMounts:/a\    - {name: encryption, mountPath: /etc/kubernetes/encryption, readOnly: true}
/^  volumes:/a\  - {name: encryption, hostPath: {path: /etc/kubernetes/encryption}}'
kubectl -n shop annotate secret marker encrypted=yes
on cp1 'grep -qa k8s:enc:aescbc /var/lib/etcd/member/wal/*.wal'

story() {
  step "cp1's kubelet stops just before its control plane would"
  local pid
  pid=$(on cp1 'touch /root/stop-kubelet; pidof kube-apiserver')
  exits 1 apply
  says 'the kubelet does not stay up'
  same "the API server's process" "$pid" "$(on cp1 'pidof kube-apiserver')"
  on cp1 'systemctl start kubelet'
  within 60 kubectl wait node cp1 --for condition=Ready
  apply
}

write_plan overwrite pinned-image:kube-system/coredns
echo "hooks: {gate: {run: '! rm /root/stop-kubelet || systemctl stop kubelet', remote: true}}" >>plan.yaml
judged 1.33.4 --changes=cp1/kube-apiserver/flags/event-ttl --changes={cp1,w1}/kubelet/config/{cpuManagerPolicy,kubeReserved/cpu} -- story
same "CoreDNS" "$pinned" "$(coredns_image)"
same "the ordinary flag" "" "$(on cp1 'pgrep -af "^kube-apiserver.*--event-ttl" || true')"
for node in cp1 w1; do
  same "$node's CPU policy" static "$(on "$node" 'cat /var/lib/kubelet/cpu_manager_state' | jq -r .policyName)"
  same "files on $node that name the proxy" "" \
    "$(on "$node" 'grep -rlF 10.99.0.1:3128 /etc/kubernetes /var/lib/kubelet/{config.yaml,kubeadm-flags.env} || true')"
done
same "objects that name the proxy" "" "$(kubectl -n kube-system get daemonsets,deployments,pods,configmaps -o yaml | grep -F 10.99.0.1:3128 || true)"
nothing_is_left
nodes_are_clean
