# shellcheck shell=sh
# keep RUN ROLE CERTIFICATES_DIR SETTINGS FILES DIRECTORIES PLACES PATH...: sets aside what a reset deletes and
# a join does not bring back. On a control plane that includes the CAs, so their keys never pass through a Secret.
# The three lists, of a path a line, are what the configuration refers to. Of PLACES, only the directory is wanted.
. ./lib.sh
work_in "$1"
role=$2 certificates=$3 settings=$4 files=$5 directories=$6 places=$7
shift 7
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
  printf '/etc/kubernetes/%s.conf\n' kubelet bootstrap-kubelet
  [ ! -f "$certificates/ca.key" ] || printf '/etc/kubernetes/%s.conf\n' admin controller-manager scheduler
} >"$private/remade"

small_files() { find -H "$@" -xdev -path "$kubeadm_tmp" -prune -o \( -type f -o -type l \) -size -32768 ! -name '*.log' -print; }

staged=$private/keeping
rm -rf "$staged"
mkdir -p "$staged$private"
printf '%s\n' "$settings" >"$staged$private/settings.json"
source=auto version='' mirror='' switch='' store=$staged
. ./packages.sh
{
  printf '%s\n' "$files" | while IFS= read -r file; do
    [ -f "$file" ] || continue
    printf '%s\n' "$file"
    # An admission configuration, say, names more files.
    grep -ohIE '/etc/kubernetes/[A-Za-z0-9._/-]+' "$file" | while read -r named; do [ ! -f "$named" ] || echo "$named"; done
  done
  for file in "$manifests"/*; do case $file in *"$probe"-*) ;; *) [ ! -f "$file" ] || echo "$file" ;; esac done
  { edited_files && kubelet_unit_files | grep '/kubelet.service.d/' | grep -v '/10-kubeadm.conf$'; } | while read -r file; do
    [ ! -f "$file" ] || echo "$file"
  done
  printf '%s\n' "$directories" | while IFS= read -r directory; do
    [ ! -e "$directory" ] || [ "$(small_files "$directory" | head -n 501 | wc -l)" -gt 500 ] || small_files "$directory"
  done
} | while IFS= read -r file; do
  printf '%s\n' "$file"
  [ ! -L "$file" ] || [ ! -f "$file" ] || readlink -f "$file"
done | grep -v '^/var/lib/kubelet/pki/' | grep -vxFf "$private/remade" | sort -u >"$staged$private/referred"

{
  printf '%s\n' "$@" "$manifests" "$certificates" /etc/kubernetes/pki /etc/kubernetes/super-admin.conf /var/lib/kubelet/seccomp /var/lib/kubelet/config.json
  # With an external CA, kubeadm cannot issue these again.
  [ -f "$certificates/ca.key" ] || printf '/etc/kubernetes/%s.conf\n' admin controller-manager scheduler
  kubelet_arguments | tr '\n' ' ' | grep -oE -- '--(config-dir|image-credential-provider-bin-dir)[= ][^ ]+' | sed 's/^[^= ]*[= ]//'
  { kubelet_arguments && cat "$(kubelet_config_file)"; } | grep -oE "/var/lib/kubelet/[^ \"']+" | grep -vE '/(pki|pods|plugins)/?$' || true
} | while read -r path; do
  # A reset empties a directory through a link to it.
  [ ! -e "$path" ] || find -H "$path" ! -type s ! -name "*$probe-*" 2>/dev/null || [ -e "$path" ]
done >"$staged/found"
# With the directories above them, whose modes a new machine should have too.
{ cat "$staged$private/referred" && printf '%s\n' "$places"; } | while IFS= read -r path; do
  [ ! -f "$path" ] || [ "$(stat -L -c %s "$path")" -gt 268435456 ] || printf '%s\n' "$path"
  while [ -n "${path%/*}" ]; do
    [ ! -d "$path" ] || [ -L "$path" ] || [ ! -w "$path" ] || printf '%s\n' "$path"
    path=${path%/*}
  done
done | cat - "$staged/found" | grep -vxFf "$private/remade" | sort -u | cut -c2- >"$private/kept.list"
for file in ca.crt sa.key; do
  [ "$role" != control-plane ] || grep -qxF "${certificates#/}/$file" "$private/kept.list" || fail "$certificates/$file is missing, and the node could not join without it"
done

run tar -cf "$private/kept.tar.new" --no-recursion --verbatim-files-from -T "$private/kept.list" \
  -C "$staged" "${private#/}/settings.json" "${private#/}/referred" || [ $? = 1 ] # 1: a file has changed meanwhile
rm -r "$staged"
sync "$private/kept.tar.new"
mv "$private/kept.tar.new" "$private/kept.tar"
sync "$private"
