# supply VERSION SOURCE MIRROR SWITCH CRI_SOCKET PROXY_IMAGE CONFIG SETTINGS: whether this machine can
# get the target release, and whether that takes SETTINGS. With a CONFIG, the target's kubeadm names
# the images. Runs in a mount namespace of its own.
. ./lib.sh
version=$1 source=$2 mirror=$3 switch=$4 socket=$5 images=$6 config=$7 settings=$8
make_unseen_scratch
store=$scratch/packages
. ./packages.sh
. ./images.sh
. ./sandbox-image.sh
. ./settings.sh

echo "$source" | emit source
curl --version | grep -qw HTTP2 || fail "kupgrade needs curl, with HTTP/2, on each machine"

has_only_packages() (
  case $source:$started in apt:/usr/bin/kubelet | dnf:/usr/bin/kubelet) ;; *) return 1 ;; esac
  IFS=:
  for entry in $PATH; do
    case $entry in /usr/bin | /bin) continue ;; esac
    for name in kubeadm kubelet kubectl; do [ ! -e "$entry/$name" ] || return 1; done
  done
)

describe_installation() {
  edited=$(edited_files)
  echo "$edited" | while read -r file; do [ ! -e "$file" ] || echo "$file"; done | emit edited
  echo "$edited" | while read -r file; do [ -e "$file" ] || echo "$file"; done | emit removed
  takes_packages || affirm read-only-usr
  started=$(unit_kubelet)
  ! has_only_packages || return 0
  bin_directory | emit bin-directory
  [ -e "$started" ] || echo "$started" | emit absent-unit-kubelet
  [ -z "$started" ] || is_writable "${started%/*}" || affirm read-only-unit-kubelet
  for name in $(supplied); do
    copies=$(copies_of "$name")
    first=$(command -v "$name") || affirm "absent:$name"
    [ -n "$copies" ] || is_target "$name" "$first" || echo "$first" | emit "untraced:$name"
    for copy in $copies; do
      ! is_target "$name" "$copy" || set -- target
      [ "$(readlink -f "$copy")" != "$(readlink -f "$first")" ] || set -- "$@" first
      [ -w "${copy%/*}" ] || set -- "$@" read-only "$(systemd-escape --path --suffix mount "$copy")"
      printf '%s\n' "$copy${1:+ $*}"
      set --
    done | emit "copies:$name"
  done
}

# Beside the downloads, so that the dry run does not wait for it.
describe_installation >"$scratch/installation" &
describing=$!
"${source}_refresh"
if [ -n "$config" ]; then
  extract kubeadm "$scratch/kubeadm"
  printf '%s\n' "$config" >"$scratch/config.yaml"
  if ! images=$("$scratch/kubeadm" config images list --config "$scratch/config.yaml" 2>"$scratch/said"); then
    grep -i 'feature gate\|featureGates' "$scratch/said" | sed 's/^/kubeadm: /' | grep -m 1 . >"$scratch/refused" || fail "kubeadm $version: $(head -n 1 "$scratch/said")"
  fi
fi
refused_settings "$settings" >>"$scratch/refused"
emit refused <"$scratch/refused"
wait "$describing" || exit
cat "$scratch/installation"
for name in renewed-keys added-keys; do emit_file "$name" "$store/keys/$name"; done
closed_sources | emit closed-repositories
sandbox_image | emit sandbox-image
echo "$images" | emit images
if pulls_directly; then
  for image in $images; do
    answer=$(ask_registry "$image")
    [ "${answer:-0:200}" = 0:200 ] || has_image "$image" || echo "$image $answer"
  done | emit registry
fi
