# shellcheck shell=sh
# keep RUN ROLE CERTIFICATES_DIR PATH...: sets aside what a reset deletes and a join does not
# bring back. On a control plane that includes the CAs, so their keys never pass through a Secret.
. ./lib.sh
work_in "$1"
role=$2 certificates=$3
shift 3
make_work
# This turn starts afresh, whatever an earlier one left.
rm -rf "$private/jobs/reset" "$private/jobs/join"

# pair NAME...: the certificates and keys that a join makes anew.
pair() { for name; do printf '%s\n' "$certificates/$name.crt" "$certificates/$name.key"; done; }

{
  printf "$manifests/%s.yaml\n" etcd kube-apiserver kube-controller-manager kube-scheduler
  printf '/var/lib/kubelet/%s\n' config.yaml kubeadm-flags.env instance-config.yaml
  [ "$role" = control-plane ] || printf '%s\n' "$certificates/ca.crt" /etc/kubernetes/pki/ca.crt
  [ ! -f "$certificates/ca.key" ] || pair apiserver apiserver-kubelet-client
  [ ! -f "$certificates/front-proxy-ca.key" ] || pair front-proxy-client
  [ ! -f "$certificates/etcd/ca.key" ] || [ ! -f "$manifests/etcd.yaml" ] || pair apiserver-etcd-client etcd/server etcd/peer etcd/healthcheck-client
} >"$private/remade"

{
  printf '%s\n' "$@" "$manifests" "$certificates" /etc/kubernetes/pki /etc/kubernetes/super-admin.conf /var/lib/kubelet/seccomp /var/lib/kubelet/config.json
  # With an external CA, kubeadm cannot issue these again.
  [ -f "$certificates/ca.key" ] || printf '/etc/kubernetes/%s.conf\n' admin controller-manager scheduler
  { kubelet_arguments && cat /var/lib/kubelet/config.yaml; } | grep -oE "/var/lib/kubelet/[^ \"']+" | grep -vE '/(pki|pods|plugins)/?$' || true
} | while read -r path; do
  # A reset empties a directory through a link to it.
  [ ! -e "$path" ] || find -H "$path" ! -type s
done | grep -vxFf "$private/remade" | sort -u | cut -c2- >"$private/kept.list"
for file in ca.crt sa.key; do
  [ "$role" != control-plane ] || grep -qxF "${certificates#/}/$file" "$private/kept.list" || fail "$certificates/$file is missing, and the node could not join without it"
done

run tar -cf "$private/kept.tar.new" --no-recursion --verbatim-files-from -T "$private/kept.list"
sync "$private/kept.tar.new"
mv "$private/kept.tar.new" "$private/kept.tar"
sync "$private"
