# shellcheck disable=SC2046,SC2154 # one word a package; and see packages.sh
# Packages from dnf 4 or 5. Until the moment of installing, dnf works on its own copies of the
# repository files and its own cache.

dnf_sources() { sources_among /etc/yum.repos.d/*.repo; }
dnf_digests() { rpm -q --qf '[%{FILEDIGESTS} %{FILENAMES}\n]' kubeadm kubelet; }

dnf_repository() {
  printf '%s\n' '[kubernetes]' name=Kubernetes "baseurl=$repositories/rpm/" gpgcheck=1 \
    "gpgkey=$repositories/rpm/repodata/repomd.xml.key" 'exclude=kubelet kubeadm kubectl cri-tools kubernetes-cni'
}

# dnf_with REPOSITORIES ARGUMENT...: past `exclude=` and versionlock, which hold the packages.
dnf_with() {
  directory=$1 action=$2
  shift
  if dnf --version 2>/dev/null | grep -q '^dnf5'; then
    set -- '--setopt=disable_excludes=*' "--setopt=system_cachedir=$store/cache" "$@"
  else
    set -- --disableexcludes=all --disableplugin=versionlock "$@"
  fi
  set -- dnf -y "--setopt=reposdir=$store/$directory" "--setopt=cachedir=$store/cache" "--setopt=logdir=$store/log" --setopt=keepcache=1 "$@"
  [ "$action" != install ] || trace "$@"
  "$@"
}

dnf_read() {
  command -v dnf >/dev/null || fail "this machine has no dnf"
  mkdir -p "$store/log"
  copy_sources /etc/yum.repos.d/*.repo
  ! lacks_repository || dnf_repository | tee "$store/all/kupgrade.repo" >"$store/own/kupgrade.repo"

  dnf_with own -q "--setopt=persistdir=$store/state" repoquery --available --arch "$(uname -m)" $(component_names rpm -q) >"$store/listed" ||
    fail "dnf cannot read the repository for Kubernetes $series"
}

dnf_offered() {
  dnf_read
  sed -nE 's/^(kube[a-z]+)-([0-9]+:)?([^-]+)-.*/\1 \3/p' "$store/listed" | common_versions $(component_names rpm -q)
}

dnf_refresh() {
  dnf_read
  for name in $(component_names rpm -q); do
    grep -E "^$name-([0-9]+:)?$version-" "$store/listed" | sort -V | tail -n 1 | grep . || fail "dnf's repositories have no $name $version"
  done >"$store/wanted.new"
  mv "$store/wanted.new" "$store/wanted"
}

dnf_download() {
  dnf_with all install --downloadonly $(wanted_packages) || fail "cannot download the packages of Kubernetes $version"
}

dnf_extract() {
  file=$(find "$store" -name "$1-$version-*.rpm" | head -n 1)
  if [ -z "$file" ]; then
    file=$store/$1.rpm
    url=$(dnf_with own -q "--setopt=persistdir=$store/state" repoquery --available --location "$(grep "^$1-" "$store/wanted")" | tail -n 1)
    fetch -o "$file" "$url" || fail "cannot download $1 $version"
  fi
  rpm2archive - <"$file" | tar -xzO "./usr/bin/$1" >"$2"
}

dnf_install() {
  if [ ! -f "$store/held" ]; then
    dnf -q --disablerepo='*' versionlock list 2>/dev/null | grep -oE '(^|name: )kube(adm|let|ctl)\b' | sed 's/name: //' | sort -u >"$store/held.new"
    mv "$store/held.new" "$store/held"
  fi
  # dnf waits for a busy lock by itself.
  dnf_with all install $(wanted_packages)
  for file in $(dnf_sources); do switch_source "$file"; done
  if lacks_repository; then
    mkdir -p /etc/yum.repos.d
    dnf_repository >>/etc/yum.repos.d/kubernetes.repo
  fi
  while read -r name; do
    dnf -q --disablerepo='*' versionlock delete "$name" || true
    dnf -q --disablerepo='*' versionlock add "$name"
  done <"$store/held"
}
