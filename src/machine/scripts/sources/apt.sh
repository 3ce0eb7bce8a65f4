# shellcheck disable=SC2154 # see packages.sh
# Packages from apt. Until the moment of installing, apt works on its own copies of the sources
# and the lists, so the machine's stay as they are.

apt_has() { dpkg -s "$1" 2>/dev/null | grep -qE '^Status: [a-z]+ [a-z]+ (installed|unpacked|half-)'; }
apt_sources() { sources_among /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; }
apt_digests() {
  sed 's#  *# /#' /var/lib/dpkg/info/kubeadm.md5sums /var/lib/dpkg/info/kubelet.md5sums || true
  dpkg-query -W -f '${Conffiles}\n' kubeadm kubelet | awk 'NF == 2 { print $2, $1 }'
}

# apt_with SOURCES PROGRAM ARGUMENT...
apt_with() {
  sources=$1 program=$2
  shift 2
  action=$1
  set -- "$program" -q -c "$store/apt.conf" -o "Dir::Etc::sourceparts=$store/$sources" "$@"
  case $action in update | install) trace "$@" ;; esac
  # Ubuntu's needrestart would start the new kubelet before its time.
  DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 "$@"
}

apt_update() {
  # pkgs.k8s.io has no SRV record, and some resolvers are slow to say so.
  if [ -n "$switch" ] && grep -qs '^[^#]*://pkgs\.k8s\.io/' "$store"/own/*; then set -- -o Acquire::EnableSrvRecords=false; fi
  updated=0
  apt_with own apt-get update "$@" >"$store/said" 2>&1 || updated=$?
  cat "$store/said" >&2
  return "$updated"
}

apt_read() {
  command -v apt-get >/dev/null || fail "this machine has no apt"
  rm -rf "$store/lists"
  forget_keys
  mkdir -p "$store/lists/partial" "$store/archives/partial"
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
  copy_sources /etc/apt/sources.list /etc/apt/sources.list.d/*
  if lacks_repository; then
    fetch -m 30 -o "$store/key.asc" "$repositories/deb/Release.key" || fail "cannot fetch $repositories/deb/Release.key"
    echo "deb [signed-by=$store/key.asc] $repositories/deb/ /" | tee "$store/all/kupgrade.list" >"$store/own/kupgrade.list"
  fi
  apt_update || { apt_mend_keys "$store/said" && apt_update; } || [ -z "$switch" ] ||
    fail "${key_problem:-apt cannot read the repository for Kubernetes $series$(sed -n 's/^E: /: /p' "$store/said" | head -n 1 | tr -s ' ')}"
}

# shellcheck disable=SC2046 # one word a package
apt_offered() {
  apt_read
  set -- $(component_names apt_has)
  apt_with own apt-cache madison "$@" | awk '{ sub(/-.*/, "", $3); print $1, $3 }' | common_versions "$@"
}

apt_refresh() {
  apt_read
  wanted=
  names=$(component_names apt_has)
  # shellcheck disable=SC2086 # one word a package
  offered=$(apt_with own apt-cache madison $names) || true
  for name in $names; do
    found=$(echo "$offered" | awk -v name="$name" -v start="$version-" '$1 == name && index($3, start) == 1 { print $3; exit }')
    missing="apt's repositories have no $name $version"
    [ -n "$found" ] || fail "${key_problem:-$missing}"
    wanted="$wanted $name=$found"
  done
  echo "$wanted" >"$store/wanted"
}

apt_extract() {
  name=$1 destination=$2
  set -- "$store/archives/${name}_$version"-*.deb
  if [ ! -f "$1" ]; then
    (cd "$store/archives" && apt_with own apt-get download "$(grep -o "$name=[^ ]*" "$store/wanted")" >&2) || fail "cannot download $name $version"
    set -- "$store/archives/${name}_$version"-*.deb
  fi
  dpkg-deb --fsys-tarfile "$1" | tar -xO "./usr/bin/$name" >"$destination"
}

apt_get_wanted() {
  # shellcheck disable=SC2046 # one word a package
  apt_with all apt-get install -y --no-remove --allow-change-held-packages ${goes_back:+--allow-downgrades} \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@" $(wanted_packages)
}

apt_download() {
  # The machine's own lists supply any new dependency, unless they have gone stale.
  for file in /var/lib/apt/lists/*_*; do [ ! -f "$file" ] || [ -e "$store/lists/${file##*/}" ] || cp -p "$file" "$store/lists/"; done
  apt_get_wanted --download-only -o Debug::NoLocking=1 && return
  apt_with all apt-get update || true
  apt_get_wanted --download-only -o Debug::NoLocking=1 || fail "cannot download the packages of Kubernetes $version"
}

apt_install() {
  if [ ! -f "$store/held" ]; then
    # A machine that had none gets them held, as kubeadm's own guide has it.
    if apt_has kubelet; then apt-mark showhold kubeadm kubelet kubectl; else printf '%s\n' kubeadm kubelet; fi >"$store/held.new"
    mv "$store/held.new" "$store/held"
  fi
  # After a power cut in the middle of an earlier try.
  [ -z "$(ls /var/lib/dpkg/updates)" ] || DEBIAN_FRONTEND=noninteractive dpkg --force-confdef --force-confold --configure -a || true
  apt_get_wanted -o DPkg::Lock::Timeout=-1
  held=$(while read -r name; do ! apt_has "$name" || echo "$name"; done <"$store/held")
  until echo "$held" | xargs -r apt-mark hold; do sleep 1; done
  apt_install_keys
  switch_sources
  if lacks_repository; then
    install -D -m 644 "$store/key.asc" /etc/apt/keyrings/kubernetes-apt-keyring.asc
    append /etc/apt/sources.list.d/kubernetes.list "deb [signed-by=/etc/apt/keyrings/kubernetes-apt-keyring.asc] $repositories/deb/ /"
  fi
}
