# shellcheck shell=sh
# supply VERSION CRI_SOCKET PROXY_IMAGE CONFIG: whether this machine can get the target release.
# With a CONFIG, the target's kubeadm names the images. Runs in a mount namespace of its own.
. ./lib.sh
version=$1 socket=$2 images=$3 config=$4
make_unseen_scratch
store=$scratch/packages
. ./apt.sh
. ./images.sh

curl --version | grep -qw HTTP2 || fail "kupgrade needs curl, with HTTP/2, on each machine"
packages_refresh
if [ -n "$config" ]; then
  packages_kubeadm "$scratch/kubeadm"
  printf '%s\n' "$config" >"$scratch/config.yaml"
  images=$("$scratch/kubeadm" config images list --config "$scratch/config.yaml")
fi
echo "$images" | emit images
if pulls_directly; then
  for image in $images; do
    reason=$(why_no_image "$image")
    [ -z "$reason" ] || has_image "$image" || echo "$reason"
  done | emit missing
fi
