# snapshot CERTIFICATES_DIR FILE: and an $info beside it.
. ./lib.sh
certificates=$1 file=$2 marked=yes
. ./etcd-lib.sh
umask 077
mkdir -p "${file%/*}"
trap 'rm -f "$file.new"' EXIT
take_snapshot "$file.new"
commit "$file"
if [ -n "${info:-}" ]; then
  printf '%s\n' "$info" >"${file%.db}.json.new"
  commit "${file%.db}.json"
fi
