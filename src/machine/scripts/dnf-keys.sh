# shellcheck disable=SC2013,SC2034,SC2046,SC2154 # one word a URL or a repository; and see packages.sh and keys.sh
# The keys in rpm's database. `dnf -y` imports whatever gpgkey= serves, so it is given the chosen key alone.

# rpm does not replace a key, so the new copy waits here while the old one is erased.
rpm_next_key=/var/lib/kupgrade/rpm-key.asc

# dnf_setting REPOSITORY NAME: its values, a word a line.
dnf_setting() {
  awk -v section="[$1]" -v name="$2" '/^[ \t]*[#;]/ { next }
    /^ *\[/ { is_inside = $1 == section; is_wanted = 0; next }
    /^[^ \t]/ { is_wanted = is_inside && $0 ~ "^" name "[ \t]*="; sub(/^[^=]*=/, "") }
    is_wanted' "$store"/all/*.repo $(ls /etc/dnf/dnf.conf 2>/dev/null) | tr -s ', \t' '\n' | sed "/^$/d; s/\$basearch/$(uname -m)/g"
}
dnf_is_on() { { dnf_setting "$1" "$2" && dnf_setting main "$2"; } | head -n 1 | grep -qixE '1|true|yes|on'; }

# dnf_give_key REPOSITORY [FILE]: in place of its gpgkey=.
dnf_give_key() {
  { grep -svF -- "--setopt=$1.gpgkey=" "$store/keys/options" || true; } >"$store/keys/options.new"
  echo "--setopt=$1.gpgkey=${2:+file://$2}" >>"$store/keys/options.new"
  mv "$store/keys/options.new" "$store/keys/options"
}

has_only_live_keys() { keys_in_ring served | awk '$1 ~ $2 "$" { count++; if ($3 == "expired") exit 1 } END { if (!count) exit 1 }'; }

# With repo_gpgcheck, dnf checks the index with the served key, which it keeps in its cache.
dnf_mend_index_keys() {
  for id in $(sed -n 's/^ *\[\(.*\)\].*/\1/p' "$store"/own/*.repo); do
    dnf_is_on "$id" repo_gpgcheck || continue
    has_gpg || return 1
    rm -rf "$store/keys/served"
    for url in $(dnf_setting "$id" gpgkey); do gather_keys "$url" has_only_live_keys; done
    fingerprint=$(keys_in_ring served | awk '$1 ~ $2 "$" && $3 == "expired" { print $1; exit }')
    [ -z "$fingerprint" ] || not_renewed
    ring served --armor --export-options export-minimal --export >"$store/keys/index-$id.asc"
    [ ! -s "$store/keys/index-$id.asc" ] || dnf_give_key "$id" "$store/keys/index-$id.asc"
  done
  [ -s "$store/keys/options" ] && rm -rf "$store/cache" "$store/state"
}

# rpm_verdict [OPTION...]: on the signature of the package's header.
rpm_verdict() { rpmkeys "$@" -Kv "$store/keys/header" 2>/dev/null | sed -n 's/^ *Header.*[Ss]ignature.*: //p' | head -n 1; }

# Some builds of rpm take no notice of a key's expiry.
rpm_accepts_chosen_key() {
  rpmkeys --dbpath "$store/keys/database" --import "$chosen_key" 2>/dev/null && [ "$(rpm_verdict --dbpath "$store/keys/database")" = OK ]
}

# dnf_check_key REPOSITORY PACKAGE
dnf_check_key() {
  dnf_is_on "$1" gpgcheck || return 0
  # A machine that has installed nothing from the repository has no key for it.
  takes_served_key=
  if lacks_repository || ! rpm -q kubelet >/dev/null 2>&1; then takes_served_key=yes; fi
  # The signed header is at the start of a package.
  fetch -m 30 "$(dnf_location "$2")" 2>/dev/null | head -c 262144 >"$store/keys/header"
  signer=$(rpm -qp --nosignature --nodigest --qf '%{RSAHEADER:pgpsig} %{DSAHEADER:pgpsig}' "$store/keys/header" 2>/dev/null |
    sed -n 's/.*Key ID \([0-9a-f]\{16\}\).*/\1/p' | tr a-f A-F)
  if [ -n "$signer" ] && has_gpg; then
    dnf_choose_key "$1" || fail "$key_problem"
    dnf_give_key "$1" "$chosen_key"
  elif [ -z "$takes_served_key" ]; then
    [ -z "$signer" ] || case $(rpm_verdict) in
      OK) ;;
      NOKEY) lacks_gpg unknown && fail "$key_problem" ;;
      *) lacks_gpg expired && fail "$key_problem" ;;
    esac
    dnf_give_key "$1"
  fi
}

# dnf_choose_key REPOSITORY
dnf_choose_key() {
  mkdir -p "$store/keys/rpm"
  for entry in $(rpm -qa gpg-pubkey); do rpm -q --qf '%{DESCRIPTION}\n' "$entry" >"$store/keys/rpm/$entry"; done
  for file in "$store"/keys/rpm/* "$rpm_next_key" $(dnf_setting "$1" gpgkey | sed -n 's#^file://##p'); do ring trusted --import "$file"; done
  choose_key "$signer" $(dnf_setting "$1" gpgkey) || return 1
  if [ "$key_state" != live ]; then
    not_renewed
    rpm_accepts_chosen_key || return 1
    key_problem=
    [ "$(rpm_verdict)" != OK ] || return 0
  fi
  for file in "$store"/keys/rpm/*; do ! is_outdated "$file" || echo "${file##*/}"; done >"$store/keys/outdated"
  [ -s "$store/keys/outdated" ] || [ -f "$rpm_next_key" ] || [ "$(rpm_verdict)" != OK ] || return 0
  cp "$chosen_key" "$store/keys/import.asc"
  if [ -s "$store/keys/outdated" ] || { ! is_trusted && [ -z "$takes_served_key" ]; }; then note_key "rpm's database"; fi
}

dnf_install_key() {
  [ -f "$store/keys/import.asc" ] || return 0
  cp "$store/keys/import.asc" "$rpm_next_key.new"
  commit "$rpm_next_key"
  # rpm does not wait for a busy lock unless it has a terminal.
  while read -r entry; do
    ! rpm -q "$entry" >/dev/null || passes 30 rpm -e --allmatches "$entry" || fail "cannot erase $entry from rpm's database"
  done <"$store/keys/outdated"
  : >"$store/keys/outdated"
  passes 30 rpmkeys --import "$rpm_next_key" || fail "cannot import the key of Kubernetes' repository into rpm's database"
  rm "$rpm_next_key" "$store/keys/import.asc"
}
