# generate PATCHES CONFIG WANTED KUBEADM SOURCE MIRROR SWITCH [ARGUMENT...]: what kubeadm would write here.
# WANTED lists `manifests` and addons. KUBEADM is a version, or empty for the installed one. With ARGUMENTs,
# that kubeadm also tries them. Runs in a mount namespace of its own.
. ./lib.sh
patches=$1 config=$2 wanted_parts=$3 version=$4 source=$5 mirror=$6 switch=$7
shift 7

if [ -n "$patches" ]; then
  [ -d "$patches" ] || fail "the plan's directory of patches, $patches, is not on this machine"
  for file in "$patches"/kubeletconfiguration*.yaml "$patches"/kubeletconfiguration*.json; do
    emit_file "kubelet-patch:$(basename "$file" | tr -d ' ')" "$file"
  done
fi
[ -n "$wanted_parts" ] || exit 0

make_unseen_scratch
store=$scratch/packages
. ./packages.sh
for kubeadm in kubeadm /var/lib/kupgrade/*/kubeadm "$scratch/kubeadm"; do
  if [ -z "$version" ] || [ "$("$kubeadm" version -o short 2>/dev/null)" = "v$version" ]; then break; fi
done
if [ "$kubeadm" = "$scratch/kubeadm" ]; then
  "${source}_refresh"
  extract kubeadm "$kubeadm"
fi
forget_environment
printf '%s\n' "$config" >"$scratch/config.yaml"

# hide DIRECTORY ENTRY...: from here on, it is a copy of those entries.
hide() {
  directory=$1 copy=$(mktemp -d)
  shift
  tar -C "$directory" --exclude=./tmp --exclude='*.log' --ignore-failed-read -cf - "$@" 2>/dev/null | tar -C "$copy" -xf -
  mount --bind "$copy" "$directory"
}

if [ $# -gt 0 ]; then
  # Even a dry run of kubeadm's leaves files.
  hide /etc/kubernetes .
  hide /var/lib/kubelet pki config.yaml instance-config.yaml kubeadm-flags.env
  pad_kubelet_flags
  if ! "$kubeadm" "$@" >/dev/null 2>"$scratch/said"; then
    emit refusal <"$scratch/said"
    # Whatever fails after this, that is the cause to report.
    trap 'exit 0' EXIT
  fi
fi
for part in $wanted_parts; do
  if [ "$part" = manifests ]; then
    mount -t tmpfs kupgrade "$manifests"
    "$kubeadm" init phase control-plane all --config "$scratch/config.yaml" >"$scratch/warned" 2>&1 || { cat "$scratch/warned" >&2 && exit 1; }
    grep -oE 'unknown field [^ ,]*' "$scratch/warned" | emit ignored
    "$kubeadm" init phase etcd local --config "$scratch/config.yaml" >&2
    for file in "$manifests"/*.yaml; do emit_file "manifest:$(basename "$file" .yaml)" "$file"; done
  else
    case $part in coredns) flags=${coredns_flags:-} ;; *) flags=${proxy_flags:-} ;; esac
    # shellcheck disable=SC2086 # one word a flag
    (set -f && "$kubeadm" init phase addon "$part" --print-manifest ${flags:---config=$scratch/config.yaml}) >"$scratch/printed"
    emit "addon:$part" <"$scratch/printed"
  fi
done
