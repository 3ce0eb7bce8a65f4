# shellcheck shell=bash
# A cluster whose CA's key is on no node goes in place, and keeps the certificates that the CA has signed.
# lab: 1 2

step "the keys leave, and kubeadm writes a controller manager that signs nothing"
on cp1 'cd /etc/kubernetes; rm pki/{ca,front-proxy-ca}.key
  kubeadm init phase control-plane controller-manager --config /root/kubeadm.yaml
  grep -qx " *- --cluster-signing-key-file=" manifests/kube-controller-manager.yaml'
signs_nothing() { on cp1 'pgrep -f "^kube-controller-manager.*--cluster-signing-key-file= "'; }
within 90 signs_nothing
within 90 kubectl -n kube-system wait --for condition=Ready pod/kube-controller-manager-cp1

signed() {
  on cp1 'cd /etc/kubernetes; sha256sum pki/{apiserver,apiserver-kubelet-client,front-proxy-client}.crt {admin,scheduler,controller-manager}.conf; ls pki'
  for node in cp1 w1 w2; do on "$node" 'sha256sum </var/lib/kubelet/pki/kubelet-client-current.pem'; done
}
signed >before

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1]
workers: [w1, w2]
YAML
exits 3 apply
says "cp1 has no key for the cluster's CA"
says 'Use .strategy: in-place.'

echo 'strategy: in-place' >>plan.yaml
show_commands
judged 1.33.4 -- exits 0 apply
ran_as_shown
says '^note: The CA is external'
never_says 'certificates .*are renewed'
same "what the CA has signed" "$(<before)" "$(signed)"
same "requests that nothing will sign" "" "$(kubectl get csr -o json | jq -r '.items[] | select(.status.certificate | not).metadata.name')"
signs_nothing
nodes_are_clean
