# shellcheck shell=bash
# A hardened cluster in Kubespray's manner: a proxy on each worker, no anonymous auth, and signed kubelet certificates.
# lab: 1 2

step "the API server is valid for localhost, refuses anonymous requests, and is probed by TCP"
on cp1 'rm /etc/kubernetes/pki/apiserver.{crt,key}
  kubeadm init phase certs apiserver --kubernetes-version v1.32.3 --control-plane-endpoint api.lab:6443 --apiserver-cert-extra-sans localhost,127.0.0.1'
edit_manifest cp1 kube-apiserver '/- kube-apiserver$/a\    - --anonymous-auth=false
s/httpGet:/tcpSocket:/; /path: \/\(livez\|readyz\)/d; /scheme: HTTPS/d'
same "an anonymous request" 401 "$(curl -sk --noproxy '*' -o /dev/null -w '%{http_code}' https://api.lab:6443/version)"

step "workers reach the API through a static pod"
for node in w1 w2; do
  on "$node" 'cat >/etc/kubernetes/manifests/api-proxy.yaml <<YAML
---
{apiVersion: v1, kind: Pod, metadata: {name: api-proxy, namespace: kube-system}, spec: {hostNetwork: true,
 priorityClassName: system-node-critical, terminationGracePeriodSeconds: 1,
 containers: [{name: proxy, image: registry.k8s.io/busybox, imagePullPolicy: IfNotPresent, command: [nc, -ll, -p, "6443", -e, nc, 10.99.0.1, "6443"]}]}}
YAML
    sed -i "s#//api.lab:#//localhost:#" /etc/kubernetes/kubelet.conf'
  within 60 on "$node" 'curl -sk -m 2 https://localhost:6443/'
done
edit_object configmap kube-proxy '.data["kubeconfig.conf"] |= sub("api.lab"; "127.0.0.1")'
kubectl -n kube-system delete pods -l k8s-app=kube-proxy

step "kubelets ask for serving certificates, which a person approves; w1's reads other files than kubeadm's"
edit_object configmap kubelet-config '.data.kubelet += "serverTLSBootstrap: true\n"'
for node in cp1 w1 w2; do on "$node" 'echo "serverTLSBootstrap: true" >>/var/lib/kubelet/config.yaml'; done
on w1 "$(
  cat <<'SH'
cd /etc/kubernetes
{ cat /var/lib/kubelet/config.yaml && echo 'maxPods: 120'; } >kubelet-config.yaml
cat >kubelet.env <<'ENV'
KUBELET_ADDRESS="--node-ip=10.99.0.101"
KUBELET_HOSTNAME="--hostname-override=w1"
KUBELET_ARGS="--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
--config=/etc/kubernetes/kubelet-config.yaml \
--kubeconfig=/etc/kubernetes/kubelet.conf"
ENV
cat >/etc/systemd/system/kubelet.service <<'UNIT'
[Unit]
After=containerd.service
[Service]
EnvironmentFile=-/etc/kubernetes/kubelet.env
ExecStart=/usr/bin/kubelet $KUBELET_ADDRESS $KUBELET_HOSTNAME $KUBELET_ARGS
Restart=always
RestartSec=10s
[Install]
WantedBy=multi-user.target
UNIT
# Kubespray installs no package, and so has no such drop-in.
mkdir -p /etc/systemd/system/kubelet.service.d
ln -s /dev/null /etc/systemd/system/kubelet.service.d/10-kubeadm.conf
systemctl reenable kubelet
SH
)"
for node in cp1 w1 w2; do on "$node" 'systemctl daemon-reload; systemctl restart kubelet'; done

pending() { kubectl get csr -o json | jq -r '.items[] | select(.status.conditions | not).metadata.name'; }
serves_once_approved() { pending | xargs -r kubectl certificate approve && kubectl get --raw "/api/v1/nodes/$1/proxy/healthz"; }
for node in cp1 w1 w2; do within 60 serves_once_approved "$node"; done
kubectl -n kube-system rollout status daemonset/kube-proxy --timeout 120s
kubectl wait pods --all -A --for condition=Ready --timeout 120s >/dev/null
same "w1's pods" 120 "$(kubectl get --raw /api/v1/nodes/w1/proxy/configz | jq .kubeletconfig.maxPods)"

step "nothing would approve a replaced node's request"
plan <<'YAML'
version: 1.33.4
drift: keep
controlPlane: [cp1]
workers: [w1, w2]
YAML
exits 0 apply --dry-run
says 'warning\[serving-certificate\]'
exits 0 kupgrade init --to 1.33.4
says '^approveServingCertificates: true'

echo 'approveServingCertificates: true' >>plan.yaml
exits 0 apply --dry-run
never_says 'serving-certificate\]'
judged 1.33.4 -- apply
for node in w1 w2; do on "$node" 'test -s /var/lib/kubelet/pki/kubelet-server-current.pem'; done
kubectl -n kube-system wait --for condition=Ready pod/api-proxy-w1 pod/api-proxy-w2
nothing_is_left
nodes_are_clean
