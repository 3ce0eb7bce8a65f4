# facts CERTIFICATES_DIR RECORD HOST...: what this machine is. Reads no certificate's key into its output.
. ./lib.sh
certificates=$1
emit_file applied "$2"
shift 2
conf=/etc/kubernetes/kubelet.conf
setting() { kubeconfig_value "$conf" "$1"; }

emit_identity
{ ip -o -4 route get 192.0.2.1 || ip -o -6 route get 2001:db8::1; } 2>/dev/null | sed -n 's/.* src \([^ ]*\).*/\1/p' | emit default-ip # a look at the routing table; nothing is sent
kubeadm version -o short 2>/dev/null | emit kubeadm
emit_file kubeadm-flags /var/lib/kubelet/kubeadm-flags.env
kubelet_config_file | emit kubelet-config-file
{ kubelet_config_file && kubelet_unit_files; } | while read -r file; do emit_file "file:$file" "$file"; done
for name in etcd $components; do emit_file "file:$manifests/$name.yaml" "$manifests/$name.yaml"; done
[ ! -s /var/lib/kubelet/pki/kubelet-server-current.pem ] || affirm serving-certificate
emit_file instance-config /var/lib/kubelet/instance-config.yaml
kubelet_arguments | emit kubelet-arguments

if [ -f "$conf" ]; then
  setting server | emit kubelet-server
  set -- "$@" "$(setting server | sed 's#^[a-z]*://##; s#/.*##; s#:[0-9]*$##')"
  file=$(setting client-certificate)
  if [ -f "$file" ]; then cat "$file"; else setting client-certificate-data | base64 -d; fi |
    sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' | emit "kubelet-certificate:${file:-$conf}"
  file=$certificates/ca.crt
  if [ -f "$file" ]; then cat "$file"; else setting certificate-authority-data | base64 -d; fi | emit ca
fi

for name in ca front-proxy-ca etcd/ca; do [ ! -f "$certificates/$name.key" ] || echo "$name"; done | emit ca-keys
# A reset that was cut short leaves the manifest there, but not the certificates.
for file in /var/lib/kupgrade/*/private/stopped/kube-apiserver.yaml; do
  [ ! -f "$file" ] || [ ! -f "$certificates/ca.crt" ] || affirm api-server-set-aside
done
if [ -f "$manifests/kube-apiserver.yaml" ]; then
  flag_of kube-apiserver advertise-address | emit advertise-address
  for name in ca apiserver apiserver-kubelet-client apiserver-etcd-client front-proxy-ca front-proxy-client etcd/ca etcd/server etcd/peer etcd/healthcheck-client; do
    file=$certificates/$name.crt
    [ ! -f "$file" ] || sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$file" | emit "certificate:$file"
  done
  for file in /etc/kubernetes/admin.conf /etc/kubernetes/controller-manager.conf /etc/kubernetes/scheduler.conf; do
    conf=$file setting client-certificate-data 2>/dev/null | base64 -d | emit "certificate:$file"
  done
  flag_of kube-apiserver secure-port | emit secure-port
  emit_api_server_image
  awk '/^MemAvailable:/ { print int($2 / 1024) }' /proc/meminfo | emit available-megabytes
  grep -shE '^(Name|RssAnon):' /proc/[0-9]*/status |
    awk '/^Name:/ { name = $2 } /^RssAnon:/ && name ~ /^(etcd|kube-(apiserver|controller|scheduler))$/ { all += $2 } END { print int(all / 1024) }' |
    emit control-plane-megabytes
fi
if [ -f "$manifests/etcd.yaml" ]; then
  flag_of etcd initial-advertise-peer-urls | emit etcd-peer-url
  du -m "$(flag_of etcd data-dir)/member/snap/db" 2>/dev/null | cut -f1 | emit etcd-megabytes
fi
find -H /var/lib/etcd -maxdepth 3 -name member 2>/dev/null | emit etcd-data

stat -fc %T /sys/fs/cgroup | emit cgroups
df -Pm /var/lib | awk 'NR == 2 { print $2 }' | emit disk-megabytes
for path in /var/lib /var/lib/kupgrade /var/lib/containerd /var/lib/containers; do
  [ ! -d "$path" ] || df -Pm "$path" | awk 'NR == 2 { print $4 }' | emit "free:$path"
done

for host; do
  timeout 3 getent ahosts "$host" | cut -d' ' -f1 | sort -u | emit "resolves:$host"
done
