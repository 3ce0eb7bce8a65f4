# shellcheck shell=bash
# Plants each fault, sees the dry run name it, removes it, and sees the dry run pass.
# lab: 1 2

all='controlPlane: [cp1], workers: [w1, w2]'
dry_run() {
  echo "{version: ${version:-1.33.4}, ${nodes:-$all}, ${more:-}}" >plan.yaml
  kupgrade apply plan.yaml --dry-run -o json >events || true
  jq -r 'select(.type == "finding") | "\(.severity) \(.id) \(.object)"' events | sort -u
}
names() { dry_run >found && grep -qx "$1" found; }
is_quiet() { dry_run >found && [[ ! -s found ]] && jq -se '.[-1].outcome == "clear"' events; }
finds() {
  for finding; do
    step "$finding"
    grep -qsx "$finding" found || (within 45 names "$finding") || fail "found instead: $(cat found)"
  done
}
passes() { (within 45 is_quiet) || fail "still found: $(cat found events)"; }
# app NAME REPLICAS POD_SPEC
app() {
  kubectl create deployment "$1" --image registry.k8s.io/busybox --replicas "$2" --dry-run=client -o json -- sleep infinity |
    jq ".spec.template.spec |= (.terminationGracePeriodSeconds = 0 | $3)" | kubectl create -f - >/dev/null
  kubectl rollout status "deployment/$1" >/dev/null
}
passes

step "faults in the plan"
nodes='controlPlane: [cp1, w2], workers: [w3]' finds 'blocker unknown-node w3' 'blocker wrong-role w2' 'warning node-omitted w1'
nodes='controlPlane: [cp1], workers: [{name: w1, host: w2}, {name: w2, host: w40}]' more='strategy: replace' \
  finds 'blocker host-mismatch w1' 'blocker host-unreachable w2' 'blocker last-control-plane cp1'
version=1.32.0 finds 'blocker version-downgrade cluster'
version=1.34.3 finds 'blocker version-skip cluster'
sed 's#https://api.lab#https://cp1#' "$KUBECONFIG" >direct.conf
more='kubeconfig: direct.conf, strategy: replace, hooks: {provision: "false"}' finds 'blocker no-stable-endpoint cp1'
on cp1 'kubeadm kubeconfig user --client-name nobody' >nobody.conf
more='kubeconfig: nobody.conf' finds 'blocker permission cluster'
passes

step "faults in the workloads"
app db 1 '.volumes = [{name: "cache", emptyDir: {}}]'
kubectl create poddisruptionbudget db --selector app=db --min-available 1
kubectl run bare --image registry.k8s.io/busybox --overrides '{"spec": {"terminationGracePeriodSeconds": 0}}' -- sleep infinity
app tied 2 '.nodeSelector = {"kubernetes.io/hostname": "w1"}'
app large 1 '.containers[0].resources.requests.cpu = "1100m"'
app larger 1 '.containers[0].resources.requests.cpu = "1200m"'
kubectl create service clusterip db --tcp 443
kubectl create -f - <<'YAML'
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: db}, webhooks: [
  {name: db.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: db}}}]}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /srv},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [w2]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
YAML
finds 'blocker pdb-blocks-drain default/db' 'blocker unmanaged-pod default/bare' 'blocker pinned-replicas default/tied' 'blocker no-room default/large' \
  'warning single-replica default/db' 'warning emptydir default/db' 'warning webhook default/db'
more='hooks: {provision: "false"}' finds 'blocker local-volume default/data'
kupgrade apply plan.yaml --dry-run || true
kubectl delete deployments,poddisruptionbudgets,pods,persistentvolumeclaims,validatingwebhookconfigurations --all --wait=false
more='hooks: {provision: "false"}' passes

step "faults on the machines"
on w1 'echo KUBELET_EXTRA_ARGS=--feature-gates=AppArmor=true >/etc/default/kubelet; systemctl restart kubelet
  mkdir -p /var/lib/etcd/member /var/lib/kupgrade; mount -t tmpfs -o size=100m tmpfs /var/lib/kupgrade
  echo "maxPods: 200" >>/var/lib/kubelet/config.yaml'
on w2 'sed -i "s/ registry.k8s.io//; 1i 127.0.0.1 registry.k8s.io" /etc/hosts; mv /etc/cni/net.d/10-lab.conflist /root/'
on cp1 'cd /etc/kubernetes; cp pki/front-proxy-client.crt manifests/kube-scheduler.yaml /root/
  openssl x509 -in /root/front-proxy-client.crt -CA pki/front-proxy-ca.crt -CAkey pki/front-proxy-ca.key -days 0 -out pki/front-proxy-client.crt
  sed -i "/- kube-scheduler/a\    - --v=2" manifests/kube-scheduler.yaml'
kubectl patch node w2 -p '{"metadata": {"finalizers": ["example.com/hold"]}}'
kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "old"}, "status": {"nodeInfo": {"kubeletVersion": "v1.29.0"}}}'
etcd() { on cp1 "cd /etc/kubernetes/pki/etcd; curl -fsS --cacert ca.crt --cert peer.crt --key peer.key -d '$2' https://127.0.0.1:2379/v3/cluster/member/$1"; }
learner=$(etcd add '{"peerURLs": ["https://10.99.0.19:2380"], "isLearner": true}' | jq .member.ID)
finds 'blocker node-not-ready w2' 'blocker removed-flag w1' 'blocker colocated-etcd w1' 'blocker low-disk w1' 'blocker manifest-drift w1' \
  'blocker package-unavailable w2' 'blocker node-prerequisite w2' 'blocker certificate-expired cp1' 'blocker manifest-drift cp1' \
  'blocker version-skew old' 'blocker etcd-quorum https://10.99.0.19:2380'
kupgrade apply plan.yaml --dry-run || true
on w1 'rm -r /etc/default/kubelet /var/lib/etcd; umount /var/lib/kupgrade; sed -i /^maxPods/d /var/lib/kubelet/config.yaml; systemctl restart kubelet'
on w2 'sed -i "1s/127.0.0.1/10.99.0.1/" /etc/hosts; cp /root/10-lab.conflist /etc/cni/net.d/'
on cp1 'mv /root/front-proxy-client.crt /etc/kubernetes/pki/; mv /root/kube-scheduler.yaml /etc/kubernetes/manifests/'
kubectl patch node w2 -p '{"metadata": {"finalizers": null}}'
kubectl delete node old
etcd remove "{\"ID\": $learner}" >/dev/null
passes

step "an API that 1.33 no longer serves"
reconfigure 's#^apiServer: .*#apiServer: {extraArgs: [{name: runtime-config, value: authentication.k8s.io/v1beta1=true}]}#' cp1
passes
kubectl create --raw /apis/authentication.k8s.io/v1beta1/selfsubjectreviews -f - <<<'{"apiVersion": "authentication.k8s.io/v1beta1", "kind": "SelfSubjectReview"}' >/dev/null
finds 'blocker removed-api authentication.k8s.io/v1beta1/selfsubjectreviews'
on cp1 'pkill -9 kube-apiserver'
within 120 kubectl get --raw /readyz
passes
