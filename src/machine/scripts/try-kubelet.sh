# try-kubelet VERSION SOURCE MIRROR SWITCH CONFIG FLAG...: what the target's kubelet says against those. CONFIG is `null`
# for the file that the flags name. It checks them all before it takes its lock, so with a lock that it cannot take, it
# starts nothing. Runs in a mount namespace of its own.
. ./lib.sh
version=$1 source=$2 mirror=$3 switch=$4 config=$5
shift 5
make_unseen_scratch
store=$scratch/packages
. ./packages.sh
"${source}_refresh"
extract kubelet "$scratch/kubelet"
if [ "$config" != null ]; then
  printf '%s\n' "$config" >"$scratch/config.json"
  set -- "$@" "--config=$scratch/config.json"
fi
lock=$scratch/none/lock
timeout 30 unshare --net "$scratch/kubelet" "$@" "--lock-file=$lock" "--cert-dir=$scratch/pki" "--root-dir=$scratch/root" >"$scratch/said" 2>&1 || true
grep -qF "unable to acquire file lock" "$scratch/said" || { echo "it printed nothing" && cut -c1-2000 "$scratch/said"; } | emit said
