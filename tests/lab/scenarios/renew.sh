# shellcheck shell=bash
# Certificates are renewed on a healthy cluster, and on one where all have expired, each time with a kill midway.
# lab: 3 2

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML

# all_last DAYS: what each API server serves, and each certificate that kubeadm and the kubelets have.
all_last() {
  local node seconds=$(($1 * 86400))
  for node in cp1 cp2 cp3; do
    openssl s_client -connect "$node:6443" </dev/null 2>/dev/null | openssl x509 -noout -checkend "$seconds"
    same "kubeadm's count of days on $node" "" "$(on "$node" 'kubeadm certs check-expiration' | grep -E ' UTC ' | grep -vE ' UTC +(364d|9y) ' || true)"
  done
  for node in cp1 cp2 cp3 w1 w2; do on "$node" "openssl x509 -noout -checkend $seconds -in /var/lib/kubelet/pki/kubelet-client-current.pem"; done
}

# The operator's kubeconfig is a copy of admin.conf, and a kubelet whose certificate has expired does not start.
expire_all() {
  local node
  for node in w1 w2; do on cp1 'cat /etc/kubernetes/pki/ca.key' | ssh "$node" 'sudo tee /root/ca.key >/dev/null'; done
  for node in cp1 cp2 cp3; do expires_in 0 "$node" all kubelet; done
  for node in w1 w2; do expires_in 0 "$node" kubelet; done
  on cp1 'cat /etc/kubernetes/admin.conf' >expired.conf
  sleep 2
  for node in cp1 cp2 w1 w2; do on "$node" 'systemctl restart kubelet; pkill -9 -x kube-apiserver || true'; done
  on cp3 'pkill -9 -x kube-apiserver'
  exits 1 kubectl --request-timeout 3s get nodes
}

step "an external CA"
on cp2 'mv /etc/kubernetes/pki/ca.key /root/'
exits 3 renew
says 'cp2 has no key for .*ca.crt'
says 'generate-csr'
on cp2 'mv /root/ca.key /etc/kubernetes/pki/'

step "a healthy cluster, with a static pod that mounts admin.conf, and a kubelet's serving certificate that is due"
on cp1 'cat >/etc/kubernetes/manifests/vip.yaml <<<"{apiVersion: v1, kind: Pod, metadata: {name: vip, namespace: kube-system}, spec: {hostNetwork: true,
  containers: [{name: vip, image: registry.k8s.io/busybox, command: [sleep, infinity], volumeMounts: [{name: conf, mountPath: /conf}]}],
  volumes: [{name: conf, hostPath: {path: /etc/kubernetes/admin.conf}}]}}"
  sed -i "1i ---" /etc/kubernetes/manifests/vip.yaml'
within 60 kubectl -n kube-system exec vip-cp1 -- true
on w1 'cd /var/lib/kubelet/pki; openssl req -x509 -key kubelet.key -subj /CN=w1@1 -days 3 -out one.crt; cat one.crt one.crt >kubelet.crt'
for node in cp1 cp2 cp3; do expires_in 3 "$node" all; done
show_commands renew
killed() {
  start renew
  reaches 'cp2 +reload'
  sleep 3
  kill_apply
  exits 0 renew
}
pods=$(pods_of web)
judged 1.32.3 -- killed
api_was_down_at_most 1
ran_as_shown
same "pods were restarted" "$pods" "$(pods_of web)"
all_last 360
on w1 'openssl x509 -noout -checkend 8640000 -in /var/lib/kubelet/pki/kubelet.crt'
within 30 kubectl -n kube-system exec vip-cp1 -- true
same "the static pod's admin.conf" "$(on cp1 'md5sum </etc/kubernetes/admin.conf')" "$(kubectl -n kube-system exec vip-cp1 -- cat /conf | md5sum)"

step "all have expired"
expired() {
  expire_all
  exits 0 renew --kubeconfig expired.conf
}
judged 1.32.3 -- expired
says "cp1 .*apiserver.crt .* $(date -u +%F) .*$(date -u -d '365 days' +%F)"
says 'w2 .*kubelet-client'
all_last 360
kubectl --kubeconfig "$(sed -n 's/.*A new kubeconfig is in \(.*\)\.$/\1/p' output)" -n shop logs deployment/web >/dev/null

step "again, after a power cut, with the command killed midway"
expire_all
for node in cp1 cp3 w1; do lab stop "$node" && lab start "$node"; done
start renew
reaches 'reload'
exits 5 renew --checkpoint other.checkpoint
kill_apply
exits 0 renew
all_last 360
kubectl -n shop rollout status deployment --timeout 180s
nothing_is_left
nodes_are_clean
