# shellcheck disable=SC2034,SC2154 # the caller sets $version, $source, $mirror, $switch and $store
# Where a machine's Kubernetes comes from. Each file in sources/ defines five functions:
#   SOURCE_offered        lists the versions on offer, changing nothing outside $store
#   SOURCE_refresh        finds the target's packages, changing nothing outside $store
#   SOURCE_download       fetches them all into $store
#   SOURCE_extract NAME FILE   writes one of the target's components there
#   SOURCE_install
# shellcheck disable=SC1091 # every file in that directory
. ./sources
. ./closed.sh
. ./keys.sh
. ./apt-keys.sh
. ./dnf-keys.sh

: "${store:?}"
use_series() { series=$1 repositories=${mirror:-https://pkgs.k8s.io}/core:/stable:/v$1; }
use_series "${version%.*}"
any_series='stable:?/v[0-9]+\.[0-9]+/(deb|rpm)'

# url_pattern FILE: what Kubernetes' URLs look like there. CRI-O's and others' end the same way.
url_pattern() {
  before='(/core|[-_/](kubernetes|k8s)(-core)?):?[-_/]'
  # A private mirror may leave the product out of its path.
  case ${1##*/} in *kubernetes* | *k8s*) grep -qiE "^[^#]*($before$any_series|cri-?o)" "$1" || before='[^:][-_/]' ;; esac
  echo "$before$any_series"
}

# own_lines FILE: the numbers of the lines of Kubernetes' entries. An entry is a line, a stanza or a section.
own_lines() {
  own="^[^#]*$(url_pattern "$1")" awk '
    FILENAME ~ /\.list$/ || (FILENAME ~ /\.sources$/ && !NF) || /^ *\[/ { entry++ }
    { entry_of[NR] = entry + 0 }
    !/^ *gpgkey/ && $0 ~ ENVIRON["own"] { is_own[entry + 0] = 1 }
    END { for (line = 1; line <= NR; line++) if (entry_of[line] in is_own) print line }' "$1"
}

own_entries() { sed -n "$(own_lines "$1" | sed 's/$/p/')" "$1"; }

# sources_among FILE...: those that name a Kubernetes repository.
sources_among() {
  grep -lsE "^[^#]*$any_series" "$@" | while read -r file; do [ -z "$(own_lines "$file")" ] || echo "$file"; done
}

# switch_source FILE: there is one repository for each minor.
switch_source() {
  [ -n "$switch" ] || return 0
  own_url=$(url_pattern "$1")
  if [ -n "$mirror" ]; then
    edit="s#[a-z]+://[^[:space:],]*$own_url#$repositories/\n&\n#g; s#\n[^\n]*(deb|rpm)\n#\1#g"
  else
    ! own_entries "$1" | grep -E '^[^#]' | grep -oE "$own_url" | grep -qF "/v$series/" || return 0
    edit="s#$own_url#&\n#g; s#[0-9.]+(/(deb|rpm))\n#$series\1#g"
  fi
  sed -i -E "$(for line in $(own_lines "$1"); do printf '%s { /^ *#/! { %s } }\n' "$line" "$edit"; done)" "$1"
}

# append FILE TEXT: its last line may have no end.
append() {
  mkdir -p "${1%/*}"
  touch "$1"
  rewrite "$1" env "appended=$2" awk '1; END { print ENVIRON["appended"] }'
}

switch_sources() {
  for file in $(closed_sources); do rewrite "$file" without_closed; done
  for file in $("${source}_sources"); do switch_source "$file"; done
}

lacks_repository() { [ -n "$switch" ] && [ -z "$("${source}_sources")" ]; }

# copy_sources FILE...: all of them into $store/all, and Kubernetes' own entries into $store/own, switched in both.
copy_sources() {
  rm -rf "$store/all" "$store/own"
  mkdir -p "$store/all" "$store/own"
  for file; do [ ! -f "$file" ] || cp "$file" "$store/all/"; done
  for file in $(closed_sources); do without_closed "$file" >"$store/all/${file##*/}"; done
  for file in $("${source}_sources"); do
    switch_source "$store/all/${file##*/}"
    own_entries "$store/all/${file##*/}" >"$store/own/${file##*/}"
  done
  # Unless they are switched, any of the machine's repositories may be the one.
  [ -n "$switch" ] || find "$store/all" -type f -exec cp -t "$store/own" {} +
}

fetch() { curl -g --netrc-optional -fsSL "$@"; }

# extract NAME FILE
extract() { "${source}_extract" "$1" "$2"; chmod 755 "$2"; }

# component_names HAS...: kubectl is upgraded where `HAS... kubectl` holds, and never added.
component_names() {
  echo kubeadm
  takes_kubelet || return 0
  echo kubelet
  if "$@" kubectl >/dev/null 2>&1; then echo kubectl; fi
}
takes_kubelet() { [ "${only_kubeadm:-}" != yes ]; }

# The packages to install, of those that SOURCE_refresh found.
wanted_packages() { if takes_kubelet; then cat "$store/wanted"; else grep -oE 'kubeadm[=-][^ ]*' "$store/wanted"; fi; }

# common_versions NAME...: those that they all have, from lines of `NAME VERSION`.
common_versions() { sort -u | awk -v count=$# '++seen[$2] == count { print $2 }'; }

# edited_files: those of the installed packages that are not as they came, and drop-ins that were removed.
edited_files() {
  case $source in apt | dnf) ;; *) return 0 ;; esac
  # After an interrupted transaction, rpm knows two versions of a file.
  digests=$("${source}_digests" 2>/dev/null | grep -E '^[0-9a-f]{32,} /' | grep -vE '/s?bin/|/share/' || true)
  echo "$digests" | sort -uk2 | while read -r digest file; do
    if [ -e "$file" ]; then
      case ${#digest} in 32) sum=md5sum ;; 64) sum=sha256sum ;; *) sum=sha512sum ;; esac
      digest=$("$sum" <"$file") || continue
      echo "$digests" | grep -qxF "${digest%% *} $file" || echo "$file"
    else
      case $file in */kubelet.service.d/*) echo "$file" ;; esac
    fi
  done
}

# apt can be set up to remount /usr for as long as it works.
takes_packages() { [ -w /usr/bin ] || grep -rqs remount /etc/apt/apt.conf /etc/apt/apt.conf.d; }

if [ "$source" = auto ]; then
  if ! takes_packages; then
    source=binary
  elif apt_has kubelet; then
    source=apt
  elif command -v kubelet >/dev/null && rpm -q kubelet >/dev/null 2>&1; then
    source=dnf
  elif command -v kubelet >/dev/null || [ -e "$(unit_kubelet)" ]; then
    source=binary
  elif command -v apt-get >/dev/null; then
    source=apt
  elif command -v dnf >/dev/null; then
    source=dnf
  else
    source=binary
  fi
fi
