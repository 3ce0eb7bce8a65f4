# shellcheck disable=SC2154 # see packages.sh
# The machine's image, or the operator, has put the target's components there.

preinstalled_offered() {
  installed=$(kubeadm version -o short) || fail "packages are preinstalled, and this machine has no kubeadm"
  case $installed in "v$series".*) echo "${installed#v}" ;; *) fail "packages are preinstalled, and this machine has kubeadm ${installed#v}" ;; esac
}

preinstalled_refresh() {
  mkdir -p "$store"
  for name in $(supplied); do is_target "$name" "$name" || fail "packages are preinstalled, and $name $version is not on this machine"; done
}

preinstalled_download() { :; }
preinstalled_extract() { cp "$(command -v "$1")" "$2"; }
preinstalled_install() { preinstalled_refresh; }
