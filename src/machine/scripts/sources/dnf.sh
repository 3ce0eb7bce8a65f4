# shellcheck disable=SC2046,SC2154 # one word a package; and see packages.sh
# Packages from dnf 4 or 5. Until the moment of installing, dnf works on its own copies of the
# repository files and its own cache.

dnf_sources() { sources_among /etc/yum.repos.d/*.repo; }
dnf_digests() { rpm -q --qf '[%{FILEDIGESTS} %{FILENAMES}\n]' kubeadm kubelet; }

dnf_repository() {
  # A mirror that is not recognized as one may have the name.
  if grep -qs '^ *\[kubernetes\]' "$store"/all/*.repo; then section=kubernetes-upstream; else section=kubernetes; fi
  printf '%s\n' "[$section]" name=Kubernetes "baseurl=$repositories/rpm/" gpgcheck=1 \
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
  set -- $(cat "$store/options" "$store/keys/options" 2>/dev/null) "$@"
  set -- dnf -y "--setopt=reposdir=$store/$directory" "--setopt=cachedir=$store/cache" "--setopt=logdir=$store/log" --setopt=keepcache=1 "$@"
  [ "$action" != install ] || trace "$@"
  "$@"
}

dnf_query() { dnf_with own -q "--setopt=persistdir=$store/state" repoquery --available "$@"; }
dnf_location() { dnf_query --location "$1" | tail -n 1; }
dnf_has_listed() { grep -q ^kube "$store/listed"; }
dnf_list() {
  listed=0
  dnf_query --arch "$(uname -m)" --qf '%{name}-%{epoch}:%{version}-%{release}.%{arch} %{repoid}\n' $(component_names rpm -q) >"$store/listed" || listed=$?
}

dnf_read() {
  command -v dnf >/dev/null || fail "this machine has no dnf"
  mkdir -p "$store/log"
  copy_sources /etc/yum.repos.d/*.repo
  forget_keys
  if lacks_repository; then
    dnf_repository >"$store/repository"
    tee "$store/all/kupgrade.repo" <"$store/repository" >"$store/own/kupgrade.repo"
  fi
  # A mirror of a closed repository may still answer, and be the one that the operator means.
  for file in $(closed_among "$store"/all/*.repo); do
    without_closed "$file" | grep -vxFf - "$file" | sed -n 's/^ *\[\(.*\)\].*/--setopt=\1.skip_if_unavailable=1/p'
  done >"$store/options"
  dnf_list
  # With skip_if_unavailable, an index that dnf rejects is only an empty list.
  if ! dnf_has_listed && dnf_mend_index_keys; then dnf_list; fi
  ! dnf_has_listed || key_problem=
  [ "$listed" = 0 ] || fail "${key_problem:-dnf cannot read the repository for Kubernetes $series}"
}

dnf_offered() {
  dnf_read
  sed -nE 's/^(kube[a-z]+)-([0-9]+:)?([^-]+)-.*/\1 \3/p' "$store/listed" | common_versions $(component_names rpm -q)
}

dnf_refresh() {
  dnf_read
  for name in $(component_names rpm -q); do
    missing="dnf's repositories have no $name $version"
    grep -E "^$name-([0-9]+:)?$version-" "$store/listed" | sort -V | tail -n 1 | grep . || fail "${key_problem:-$missing}"
  done >"$store/found"
  read -r package repository <"$store/found"
  dnf_check_key "$repository" "$package"
  cut -d' ' -f1 "$store/found" >"$store/wanted.new"
  mv "$store/wanted.new" "$store/wanted"
}

dnf_download() {
  # dnf checks what it downloads.
  dnf_install_key
  dnf_with all install --downloadonly $(wanted_packages) || fail "cannot download the packages of Kubernetes $version"
}

dnf_extract() {
  file=$(find "$store" -name "$1-$version-*.rpm" | head -n 1)
  if [ -z "$file" ]; then
    file=$store/$1.rpm
    url=$(dnf_location "$(grep "^$1-" "$store/wanted")")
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
  switch_sources
  ! lacks_repository || append /etc/yum.repos.d/kubernetes.repo "$(cat "$store/repository")"
  while read -r name; do
    dnf -q --disablerepo='*' versionlock delete "$name" || true
    dnf -q --disablerepo='*' versionlock add "$name"
  done <"$store/held"
}
