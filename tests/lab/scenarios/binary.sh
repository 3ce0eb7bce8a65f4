# shellcheck shell=bash
# Plain binaries from a mirror upgrade a cluster with external etcd, which is not touched.
# lab: 0 0
# load: 6

step "etcd on a machine of its own, with TLS"
lab create w9 >/dev/null
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=etcd -addext subjectAltName=IP:10.99.0.109 -keyout etcd.key -out etcd.crt 2>/dev/null
tar -c etcd.key etcd.crt -C "$LAB_DIR/cache/bin" etcd | ssh w9 sudo tar -xC /root
on w9 'systemd-run --unit etcd /root/etcd --data-dir /var/lib/etcd --listen-client-urls https://10.99.0.109:2379 --advertise-client-urls https://10.99.0.109:2379 \
  --cert-file /root/etcd.crt --key-file /root/etcd.key --trusted-ca-file /root/etcd.crt --client-cert-auth'
pki=/etc/kubernetes/pki
lab create cp1 1.32.3 >/dev/null
on cp1 "install -D /dev/stdin $pki/etcd/ca.crt <<<'$(<etcd.crt)'; cp $pki/etcd/ca.crt $pki/apiserver-etcd-client.crt; cat >$pki/apiserver-etcd-client.key <<<'$(<etcd.key)'"
sed "s#^networking:#etcd: {external: {endpoints: ['https://10.99.0.109:2379'], caFile: $pki/etcd/ca.crt, certFile: $pki/apiserver-etcd-client.crt, keyFile: $pki/apiserver-etcd-client.key}}\n&#" \
  "$LAB_SRC/files/kubeadm.yaml" >kubeadm.yaml
LAB_KUBEADM_CONFIG=kubeadm.yaml lab form 2 2 >/dev/null
etcd() { on w9 'systemctl show -p MainPID,ActiveEnterTimestamp etcd; ls -A /var/lib/etcd/member /var/lib/kupgrade 2>&1 || true'; }
etcd >before

step "a mirror, whose kubelet is damaged at first"
mkdir mirror && cp -rs "$LAB_DIR/cache/www/dl" mirror/k8s
python3 -m http.server --bind 10.99.0.1 --directory mirror 8000 &>/dev/null &
trap 'kill $!' EXIT
kubelet=$(echo mirror/k8s/release/v1.33.4/bin/linux/*/kubelet)
mv "$kubelet" good && echo damaged >"$kubelet"

for node in cp1 cp2 w1 w2; do
  on "$node" 'mkdir /etc/kubernetes/patches; cd /etc/kubernetes/patches
    echo "metadata: {annotations: {patched: by-kubeadm}}" >kube-scheduler.yaml; echo "maxPods: 77" >kubeletconfiguration.yaml'
done
plan <<'YAML'
version: 1.33.4
packages: { source: binary, mirror: "http://10.99.0.1:8000/k8s" }
kubeadm: { patches: /etc/kubernetes/patches, ignorePreflightErrors: [NumCPU] }
allow: [manifest-drift] # the patches are new
controlPlane: [cp1, cp2]
workers: [w1, { name: w2, strategy: in-place }]
YAML
exits 3 apply
says 'blocker\[package-unavailable\].*kubelet does not match its checksum'
mv good "$kubelet"

judged 1.33.4 --changes=cp{1,2}/kube-scheduler/annotations/patched --changes={cp,w}{1,2}/kubelet/config/maxPods -- apply
same "etcd" "$(<before)" "$(etcd)"
same "the package" 1.32.3-1.1 "$(on w1 'dpkg-query -W kubelet' | cut -f2)"
same "patched kubelets" "77 77 77 77" "$(kubectl get nodes -o 'jsonpath={.items[*].status.capacity.pods}')"
same "patched schedulers" "by-kubeadm by-kubeadm" "$(kubectl -n kube-system get pods -l component=kube-scheduler -o 'jsonpath={.items[*].metadata.annotations.patched}')"
