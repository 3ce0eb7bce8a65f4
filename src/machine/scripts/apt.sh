# shellcheck shell=sh disable=SC2154 # the caller sets $version, and $store for what is downloaded
# Packages from apt. Until the moment of installing, apt works on its own copies of the sources
# and the lists, so the machine's stay as they are.

series=${version%.*}
repository="https://pkgs.k8s.io/core:/stable:/v$series/deb/"
any_series='(stable:?/v)[0-9]+\.[0-9]+(/deb)'

# apt_with SOURCES PROGRAM ARGUMENT...
apt_with() {
  sources=$1 program=$2
  shift 2
  DEBIAN_FRONTEND=noninteractive "$program" -q -c "$store/apt.conf" -o "Dir::Etc::sourceparts=$store/$sources" "$@"
}

kubernetes_sources() {
  grep -lsE "^[^#]*$any_series" /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources || true
}

# switch_source FILE: there is one repository for each minor.
switch_source() { grep -qE "^[^#]*stable:?/v$series/deb" "$1" || sed -i -E "/^ *#/! s#$any_series#\1$series\2#" "$1"; }

packages_refresh() {
  command -v apt-get >/dev/null || fail "this machine has no apt"
  rm -rf "$store/all" "$store/own" "$store/lists"
  mkdir -p "$store/all" "$store/own" "$store/lists/partial" "$store/archives/partial"
  cat >"$store/apt.conf" <<CONF
#clear APT::Update;
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::http::Timeout "15";
Dir::Etc::sourcelist "/dev/null";
Dir::State::lists "$store/lists";
Dir::Cache::archives "$store/archives";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
CONF
  for file in /etc/apt/sources.list /etc/apt/sources.list.d/*; do [ ! -f "$file" ] || cp "$file" "$store/all/"; done
  for file in $(kubernetes_sources); do
    switch_source "$store/all/${file##*/}"
    cp "$store/all/${file##*/}" "$store/own/"
  done
  if [ -z "$(kubernetes_sources)" ]; then
    curl -fsSL -m 30 -o "$store/key.asc" "${repository}Release.key" || fail "cannot fetch ${repository}Release.key"
    echo "deb [signed-by=$store/key.asc] $repository /" | tee "$store/all/kupgrade.list" >"$store/own/kupgrade.list"
  fi
  apt_with own apt-get update >&2 || fail "apt cannot read the repository for Kubernetes $series"

  wanted=
  for name in kubeadm kubelet kubectl; do
    [ "$name" != kubectl ] || dpkg -s kubectl >/dev/null 2>&1 || continue
    found=$(apt_with own apt-cache madison "$name" | awk -v start="$version-" 'index($3, start) == 1 { print $3; exit }')
    [ -n "$found" ] || fail "the repository for Kubernetes $series has no $name $version"
    wanted="$wanted $name=$found"
  done
  echo "$wanted" >"$store/wanted"
}

# packages_kubeadm FILE: the target's kubeadm, with no package changed.
packages_kubeadm() {
  set -- "$1" "$store"/archives/kubeadm_"$version"-*.deb
  if [ ! -f "$2" ]; then
    (cd "$store/archives" && apt_with own apt-get download "$(grep -o 'kubeadm=[^ ]*' "$store/wanted")" >&2) || fail "cannot download kubeadm $version"
    set -- "$1" "$store"/archives/kubeadm_"$version"-*.deb
  fi
  dpkg-deb --fsys-tarfile "$2" | tar -xO ./usr/bin/kubeadm >"$1.new"
  chmod 755 "$1.new"
  mv "$1.new" "$1"
}

apt_install() {
  # shellcheck disable=SC2046 # one word a package
  apt_with all apt-get install -y --no-remove --allow-change-held-packages --allow-downgrades \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@" $(cat "$store/wanted")
}

packages_download() {
  # The machine's own lists supply any new dependency, unless they have gone stale.
  for file in /var/lib/apt/lists/*_*; do [ ! -f "$file" ] || [ -e "$store/lists/${file##*/}" ] || cp -p "$file" "$store/lists/"; done
  apt_install --download-only && return
  apt_with all apt-get update || true
  apt_install --download-only || fail "cannot download the packages of Kubernetes $version"
}

packages_install() {
  if [ ! -f "$store/held" ]; then
    apt-mark showhold kubeadm kubelet kubectl >"$store/held.new"
    mv "$store/held.new" "$store/held"
  fi
  # After a power cut in the middle of an earlier try.
  [ -z "$(ls /var/lib/dpkg/updates)" ] || DEBIAN_FRONTEND=noninteractive dpkg --force-confdef --force-confold --configure -a || true
  apt_install -o DPkg::Lock::Timeout=-1
  while read -r name; do
    until apt-mark hold "$name"; do sleep 1; done
  done <"$store/held"
  for file in $(kubernetes_sources); do switch_source "$file"; done
  if [ -z "$(kubernetes_sources)" ]; then
    install -D -m 644 "$store/key.asc" /etc/apt/keyrings/kubernetes-apt-keyring.asc
    echo "deb [signed-by=/etc/apt/keyrings/kubernetes-apt-keyring.asc] $repository /" >>/etc/apt/sources.list.d/kubernetes.list
  fi
}
