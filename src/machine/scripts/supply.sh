# shellcheck shell=sh
# supply VERSION SOURCE MIRROR SWITCH CRI_SOCKET PROXY_IMAGE CONFIG: whether this machine can get the
# target release. With a CONFIG, the target's kubeadm names the images. Runs in a mount namespace of its own.
. ./lib.sh
version=$1 source=$2 mirror=$3 switch=$4 socket=$5 images=$6 config=$7
make_unseen_scratch
store=$scratch/packages
. ./packages.sh
. ./images.sh

curl --version | grep -qw HTTP2 || fail "kupgrade needs curl, with HTTP/2, on each machine"
"${source}_refresh"
if [ -n "$config" ]; then
  "${source}_kubeadm" "$scratch/kubeadm"
  chmod 755 "$scratch/kubeadm"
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
