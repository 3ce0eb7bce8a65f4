# stage VERSION SOURCE MIRROR SWITCH RUN CRI_SOCKET IMAGE_PATTERN CONFIG: downloads all that the
# upgrade needs here.
. ./lib.sh
version=$1 source=$2 mirror=$3 switch=$4 socket=$6 pattern=$7 config=$8
work_in "$5"
store=$work/packages
make_scratch
# A machine that has just been made may still be setting itself up.
timeout 120 systemctl is-system-running --wait >/dev/null || true
. ./packages.sh
. ./images.sh

"${source}_refresh"
"${source}_download"
extract kubeadm "$work/kubeadm.new"
mv "$work/kubeadm.new" "$work/kubeadm"
printf '%s\n' "$config" >"$scratch/config.yaml"
images=$(run "$work/kubeadm" config images list --config "$scratch/config.yaml")
# shellcheck disable=SC2046 # one word an image
pull_images $(echo "$images" | grep -E "$pattern")
