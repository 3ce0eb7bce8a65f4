# shellcheck shell=sh
# install RUN VERSION: installs the staged packages.
. ./lib.sh
work_in "$1"
version=$2
store=$work/packages
. ./apt.sh

[ -f "$store/wanted" ] || { packages_refresh && packages_download; }
packages_install
[ "$(kubelet --version)" = "Kubernetes v$version" ] || fail "$(command -v kubelet) is not version $version after installing it"
systemctl daemon-reload
systemctl --quiet is-enabled kubelet || systemctl enable kubelet
