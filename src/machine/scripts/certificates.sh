# certificates DIRECTORY: each certificate that Kubernetes uses here. Reads no key into its output.
. ./lib.sh

# report NAME FILE: of a certificate's own file, or of a kubeconfig that holds one.
report() {
  [ -f "$2" ] || return 0
  echo "$2" | emit "file:$1"
  case $2 in *.conf) kubeconfig_value "$2" client-certificate-data | base64 -d ;; *) cat "$2" ;; esac |
    sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' | emit "certificate:$1"
}

# A worker may have been a control plane once, and has a copy of the CA.
if [ -f "$1/sa.key" ]; then
  for name in ca apiserver apiserver-kubelet-client apiserver-etcd-client front-proxy-ca front-proxy-client etcd/ca etcd/server etcd/peer etcd/healthcheck-client; do
    report "$name" "$1/$name.crt"
  done
  for name in admin super-admin controller-manager scheduler; do report "$name.conf" "/etc/kubernetes/$name.conf"; done
fi

conf=/etc/kubernetes/kubelet.conf pki=/var/lib/kubelet/pki
file=$(kubeconfig_value "$conf" client-certificate 2>/dev/null)
report kubelet-client "${file:-$conf}"
if [ -f "$pki/kubelet-server-current.pem" ]; then
  report kubelet-approved "$pki/kubelet-server-current.pem"
elif has_self_signed_kubelet; then
  report kubelet-serving "$pki/kubelet.crt"
fi
