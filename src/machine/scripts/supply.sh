# shellcheck shell=sh
# supply VERSION SOURCE MIRROR SWITCH CRI_SOCKET PROXY_IMAGE CONFIG SETTINGS: whether this machine can
# get the target release, and whether that takes SETTINGS. With a CONFIG, the target's kubeadm names
# the images. Runs in a mount namespace of its own.
. ./lib.sh
version=$1 source=$2 mirror=$3 switch=$4 socket=$5 images=$6 config=$7 settings=$8
make_unseen_scratch
store=$scratch/packages
. ./packages.sh
. ./images.sh
. ./settings.sh

echo "$source" | emit source
curl --version | grep -qw HTTP2 || fail "kupgrade needs curl, with HTTP/2, on each machine"

edit_notes() {
  edited_files | while read -r file; do
    if [ -e "$file" ]; then
      echo "$file has been edited, and is kept in place of the new package's."
    else
      echo "$file has been removed, and stays so although the new package has it."
    fi
  done
}

has_only_packages() (
  [ "$started" = /usr/bin/kubelet ] || return 1
  IFS=:
  for entry in $PATH; do
    case $entry in /usr/bin | /bin) continue ;; esac
    for name in kubeadm kubelet kubectl; do [ ! -e "$entry/$name" ] || return 1; done
  done
)

copy_notes() {
  started=$(unit_kubelet)
  if [ "$source" = apt ] || [ "$source" = dnf ]; then
    takes_packages || fail "/usr is read-only, so $source cannot install there; set packages.source to binary"
    ! has_only_packages || return 0
  fi
  for name in $(supplied); do
    copies=$(copies_of "$name")
    first=$(command -v "$name" || true)
    if [ "$source" = binary ] && [ -z "$first" ]; then
      need_directory
      [ "$directory" = /usr/local/bin ] || echo "$name is installed in $directory, since /usr/local/bin is read-only."
    elif [ "$source" = binary ] && [ -z "$copies" ] && [ "$name" != kubectl ]; then
      is_target "$name" "$first" || fail "$first runs a $name that kupgrade cannot find; make it a link to that one"
    fi
    for copy in $copies; do
      case $source:$copy in apt:/usr/bin/"$name" | dnf:/usr/bin/"$name") continue ;; esac
      [ "$source" = binary ] || ! is_target "$name" "$copy" || continue
      if [ ! -w "${copy%/*}" ]; then
        need_directory
        echo "$copy is read-only, so $name $version goes in $directory, and the unit $(systemd-escape --path --suffix mount "$copy") mounts it over that file until you disable it."
      elif [ "$source" != binary ] || [ "$(readlink -f "$copy")" != "$(readlink -f "$first")" ]; then
        echo "$copy is another copy of $name, and is replaced with $version too."
      fi
    done
  done
  case $source:$started in *: | apt:/usr/bin/kubelet | dnf:/usr/bin/kubelet) return 0 ;; esac
  if [ -e "$started" ]; then
    return 0
  elif ! is_writable "${started%/*}"; then
    echo "kubelet.service starts $started, which cannot be made, so the drop-in zz-kupgrade.conf has it start the new kubelet."
  elif [ "$source" != binary ] || [ "$started" != "$(bin_directory)/kubelet" ]; then
    echo "kubelet.service starts $started, which is not there, and is made a link to the new kubelet."
  fi
}
need_directory() { directory=$(bin_directory) || fail "$name cannot be installed: /usr/local/bin and /opt/bin are both read-only"; }

# Beside the downloads, so that the dry run does not wait for it.
(edit_notes; copy_notes) >"$scratch/notes" &
noting=$!
"${source}_refresh"
if [ -n "$config" ]; then
  "${source}_extract" kubeadm "$scratch/kubeadm"
  chmod 755 "$scratch/kubeadm"
  printf '%s\n' "$config" >"$scratch/config.yaml"
  if ! images=$("$scratch/kubeadm" config images list --config "$scratch/config.yaml" 2>"$scratch/said"); then
    grep -i 'feature gate\|featureGates' "$scratch/said" | sed 's/^/kubeadm: /' | grep -m 1 . >"$scratch/refused" || fail "kubeadm $version: $(head -n 1 "$scratch/said")"
  fi
fi
refused_settings "$settings" >>"$scratch/refused"
emit refused <"$scratch/refused"
wait "$noting" || exit
apt_renewed_keys | sed "s/.*/The signing key in & is out of date, and is renewed from the repository, with the same fingerprint./" >>"$scratch/notes"
emit notes <"$scratch/notes"
echo "$images" | emit images
if pulls_directly; then
  for image in $images; do
    reason=$(why_no_image "$image")
    [ -z "$reason" ] || has_image "$image" || echo "$reason"
  done | emit missing
fi
