# shellcheck shell=sh
# install VERSION SOURCE MIRROR SWITCH RUN: installs the staged packages.
. ./lib.sh
version=$1 source=$2 mirror=$3 switch=$4
work_in "$5"
store=$work/packages
timeout 120 systemctl is-system-running --wait >/dev/null || true
. ./packages.sh

"${source}_install"
hash -r
[ "$(kubelet --version)" = "Kubernetes v$version" ] || fail "$(command -v kubelet) is not version $version after installing it"
run systemctl daemon-reload
systemctl --quiet is-enabled kubelet || run systemctl enable kubelet
