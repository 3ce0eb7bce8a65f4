# snapshot CERTIFICATES_DIR FILE
. ./lib.sh
certificates=$1 file=$2 marked=yes
. ./etcd-lib.sh
umask 077
mkdir -p "${file%/*}"
trap 'rm -f "$file.new"' EXIT
etcd -d '{}' "$own_url/v3/maintenance/snapshot" | grep -o '"blob": *"[^"]*' | cut -d'"' -f4 | base64 -d >"$file.new"
# etcd ends a snapshot with the SHA-256 of all that comes before.
[ "$(head -c -32 "$file.new" | sha256sum | cut -d' ' -f1)" = "$(tail -c 32 "$file.new" | od -An -vtx1 | tr -d ' \n')" ] ||
  fail "etcd's snapshot is incomplete"
commit "$file"
