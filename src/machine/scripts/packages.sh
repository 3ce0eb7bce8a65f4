# shellcheck shell=sh disable=SC2034,SC2154 # the caller sets $version, $source, $mirror, $switch and $store
# Where a machine's Kubernetes comes from. Each file in sources/ defines four functions:
#   SOURCE_refresh        finds the target's packages, changing nothing outside $store
#   SOURCE_download       fetches them all into $store
#   SOURCE_extract NAME FILE   writes one of the target's programs there
#   SOURCE_install
# shellcheck disable=SC1091 # every file in that directory
. ./sources

: "${store:?}"
series=${version%.*}
repositories=${mirror:-https://pkgs.k8s.io}/core:/stable:/v$series
any_series='(stable:?/v)[0-9]+\.[0-9]+(/(deb|rpm))'

# sources_among FILE...: those that name a Kubernetes repository.
sources_among() { grep -lsE "^[^#]*$any_series" "$@" || true; }

# switch_source FILE: there is one repository for each minor.
switch_source() {
  [ -n "$switch" ] || return 0
  [ -z "$mirror" ] || sed -i -E "/^ *#/! s#[a-z]+://[^ ]*$any_series#$repositories\2#" "$1"
  grep -qE "^[^#]*stable:?/v$series/" "$1" || sed -i -E "/^ *#/! s#$any_series#\1$series\2#" "$1"
}

# programs HAS...: kubectl is upgraded where `HAS... kubectl` holds, and never added.
programs() {
  echo kubeadm kubelet
  if "$@" kubectl >/dev/null 2>&1; then echo kubectl; fi
}

if [ "$source" = auto ]; then
  if apt_has kubelet; then
    source=apt
  elif command -v kubelet >/dev/null && rpm -q kubelet >/dev/null 2>&1; then
    source=dnf
  elif command -v kubelet >/dev/null; then
    source=binary
  elif command -v apt-get >/dev/null; then
    source=apt
  elif command -v dnf >/dev/null; then
    source=dnf
  else
    source=binary
  fi
fi
