# shellcheck shell=sh
# stage RUN VERSION CRI_SOCKET IMAGE_PATTERN CONFIG: downloads all that the upgrade needs here.
. ./lib.sh
work_in "$1"
version=$2 socket=$3 pattern=$4 config=$5
store=$work/packages
make_scratch
. ./apt.sh
. ./images.sh

packages_refresh
packages_download
packages_kubeadm "$work/kubeadm"
printf '%s\n' "$config" >"$scratch/config.yaml"
images=$("$work/kubeadm" config images list --config "$scratch/config.yaml")
for image in $(echo "$images" | grep -E "$pattern"); do pull_image "$image"; done
