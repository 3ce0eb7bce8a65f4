# shellcheck disable=SC2034,SC2154 # the caller has called work_in, and uses $prepared
# What the jobs of a restore share.

prepared=$private/prepared
# It names the directory for all that the restore replaces, from `stop` until the machine serves again.
aside_file=$private/aside

# component_manifests DIRECTORY: those of kubeadm's four pods, whatever the files are called.
component_manifests() { grep -lsE '^  name: *(etcd|kube-(apiserver|controller-manager|scheduler))\s*$' "$1"/* || true; }

# keep_aside PATH: a copy of it, unless an earlier attempt has made one.
keep_aside() {
  kept=$(cat "$aside_file")$1
  [ -e "$1" ] && [ ! -e "$kept" ] || return 0
  mkdir -p "${kept%/*}"
  rm -rf "$kept.new"
  # Within a file system, a directory that is about to go needs no room for that.
  if [ ! -d "$1" ] || ! cp -al "$1" "$kept.new" 2>/dev/null; then
    rm -rf "$kept.new"
    cp -a "$1" "$kept.new"
  fi
  sync -f "$kept.new"
  mv "$kept.new" "$kept"
}
