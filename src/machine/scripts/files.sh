# shellcheck disable=SC2154 # the caller has called work_in
# New files are made in a tree that mirrors the machine's, so that a command which fails has changed nothing.

# copy_certificates TREE DIRECTORY: with the kubeconfigs.
copy_certificates() {
  mkdir -p "$1$2" "$1/etc/kubernetes"
  cp -RpL "$2/." "$1$2"
  cp -pL /etc/kubernetes/*.conf "$1/etc/kubernetes/"
}

# kubeadm_in TREE DIRECTORY ARGUMENT...: kubeadm finds those copies in the place of the originals.
kubeadm_in() (
  tree=$1 pki=$2
  shift 2
  trace "$kubeadm" "$@"
  # shellcheck disable=SC2016 # for the inner shell
  unshare -m sh -ec 'mount --bind "$1/etc/kubernetes" /etc/kubernetes; mount --bind "$1$2" "$2"; shift 2; exec "$@"' \
    aside "$tree" "$pki" "$kubeadm" "$@"
)

# files_in TREE: each by its path on the machine.
files_in() { find "$1" -type f -printf '/%P\n' | sort; }

drop_unchanged() { files_in "$1" | while IFS= read -r file; do ! cmp -s "$1$file" "$file" || rm "$1$file"; done; }

# put_files TREE: all but the manifests, each with the owner and the mode of the one that it replaces.
put_files() {
  files_in "$1" | grep -v "^$manifests/" | while IFS= read -r file; do
    real=$(readlink -f "$file")
    [ ! -e "$real" ] || cp -p --remove-destination "$real" "$real.new"
    (umask 077 && cat "$1$file" >"$real.new")
    sync "$real.new"
  done
  # A certificate and its key change within a moment of each other.
  files_in "$1" | grep -v "^$manifests/" | while IFS= read -r file; do
    real=$(readlink -f "$file")
    mv "$real.new" "$real"
  done
}
