# prepare RUN CRI_SOCKET CERTIFICATES_DIR ETCD API_SERVER CONTROLLER_MANAGER SCHEDULER: unpacks the files that a restore
# puts back, and pulls the images of the manifests among them, and $tools. Those four are manifests, in place of the backup's.
. ./lib.sh
work_in "$1"
make_work
make_scratch
socket=$2 certificates=$3
shift 3
. ./restore-lib.sh
. ./images.sh

if [ -f "$private/etcd.db" ] && ! is_whole_snapshot "$private/etcd.db"; then
  rm "$private/etcd.db"
  fail "the snapshot has been damaged on its way to this machine"
fi
# Only a running kubelet tells.
[ -s "$private/kubelet-config-file" ] || kubelet_config_file >"$private/kubelet-config-file"
rm -rf "$prepared.new"
mkdir -p "$prepared.new$manifests" "$prepared.new$certificates"
[ ! -f "$private/pki.tar" ] || run tar -xpf "$private/pki.tar" -C "$prepared.new$certificates"
[ ! -f "$private/before.tar" ] || run tar -xpf "$private/before.tar" -C "$prepared.new"
# The kubelet would start a stray copy, such as etcd.yaml.bak, before its time.
component_manifests "$prepared.new$manifests" | grep -vE '/(etcd|kube-(apiserver|controller-manager|scheduler))\.yaml$' | xargs -rd '\n' rm
for name in etcd $components; do
  file=$prepared.new$manifests/$name.yaml
  # They hold for every later call too: by then the control plane that they are made from may have been stopped.
  [ -z "$1" ] || (umask 077 && printf %s "$1" >"$private/$name.yaml.new" && commit "$private/$name.yaml")
  shift
  [ ! -f "$private/$name.yaml" ] || cp -p --remove-destination "$private/$name.yaml" "$file"
  [ ! -f "$file" ] || pull_image "$(image_of "$file")"
done
[ -z "${tools:-}" ] || pull_image "$tools"
sync -f "$prepared.new"
rm -rf "$prepared"
mv "$prepared.new" "$prepared"
