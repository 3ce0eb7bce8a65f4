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

# Beside the downloads, so that it takes no time.
edit_notes >"$scratch/notes" &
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
emit notes <"$scratch/notes"
echo "$images" | emit images
if pulls_directly; then
  for image in $images; do
    reason=$(why_no_image "$image")
    [ -z "$reason" ] || has_image "$image" || echo "$reason"
  done | emit missing
fi
