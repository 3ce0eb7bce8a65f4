# shellcheck shell=sh disable=SC2154 # see packages.sh
# The machine's image, or the operator, has put the target's programs there.

preinstalled_refresh() {
  mkdir -p "$store"
  [ "$(kubeadm version -o short 2>/dev/null)" = "v$version" ] || fail "packages are preinstalled, and kubeadm $version is not on this machine"
  [ "$(kubelet --version 2>/dev/null)" = "Kubernetes v$version" ] || fail "packages are preinstalled, and kubelet $version is not on this machine"
  : >"$store/wanted"
}

preinstalled_download() { :; }
preinstalled_extract() { cp "$(command -v "$1")" "$2"; }
preinstalled_install() { preinstalled_refresh; }
