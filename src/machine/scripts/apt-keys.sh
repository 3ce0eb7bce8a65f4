# shellcheck disable=SC2034,SC2154 # see packages.sh and keys.sh
# apt's keyrings. One that must change is written under $store/keys/root, and goes in its place on installing.

# apt_keyrings ENTRIES: those that they name.
apt_keyrings() { echo "$1" | sed -nE 's/.*signed-by=([^] ]+).*/\1/p; s/^signed-by: *//Ip' | tr -s ', ' '\n' | grep '^/' | awk '!seen[$0]++'; }
apt_shared_keyrings() { ls -d /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/*.gpg /etc/apt/trusted.gpg.d/*.asc 2>/dev/null; }

# apt_mend_keys SAID: after an update that failed, saying that. It succeeds if another is worth trying.
apt_mend_keys() {
  entries=$(for file in "$store"/own/*; do [ ! -f "$file" ] || own_entries "$file"; done | sed '/^ *#/d; s/#.*//')
  urls=$(echo "$entries" | grep -oE "[a-z]+://[^ ]*/v[0-9.]+/deb" || true)
  url=$(echo "$urls" | grep -F "/v$series/" || echo "$urls" | sort -V | tail -n 1)
  url=$(echo "$url" | head -n 1)
  # gpgv's words, and those of sqv, which apt 3 uses.
  complaint=$(grep -F "${url##*stable}" "$1" | grep -E 'EXPKEYSIG|KEYEXPIRED|NO_PUBKEY|Missing key|Signing key on') && [ -n "$url" ] || return 1
  if ! has_gpg; then
    if echo "$complaint" | grep -qE 'NO_PUBKEY|Missing key'; then lacks_gpg unknown; else lacks_gpg expired; fi
    return 1
  fi
  if echo "$entries" | grep -q 'BEGIN PGP PUBLIC KEY'; then
    key_problem="the key that is written in $(apt_sources | head -n 1) has expired, or does not sign Kubernetes' repository; put it in a file, and name that in Signed-By"
    return 1
  fi

  named=$(apt_keyrings "$entries")
  keyrings=${named:-$(apt_shared_keyrings)}
  for keyring in $keyrings; do ring trusted --import "$keyring"; done
  for signer in $(apt_signers "$url"); do
    choose_key "$signer" "$url/Release.key" || continue
    [ "$key_state" = live ] || { not_renewed && continue; }
    key_problem=
    apt_take_key
    return
  done
  return 1
}

# apt_signers URL
apt_signers() {
  if fetch -m 15 -o "$store/keys/signature" "$1/InRelease" 2>/dev/null; then
    signers_of "$store/keys/signature"
  elif fetch -m 15 -o "$store/keys/signature" "$1/Release.gpg" 2>/dev/null; then
    signers_of "$store/keys/signature" /dev/null
  fi
}

apt_take_key() {
  if is_trusted; then
    # apt goes by the first copy that it finds.
    changing=$(for keyring in $keyrings; do ! is_outdated "$keyring" || echo "$keyring"; done)
  else
    changing=$(echo "${named:-/etc/apt/trusted.gpg.d/kubernetes-$signer.gpg}" | head -n 1)
  fi
  [ -n "$changing" ] || return 1
  for keyring in $changing; do
    if [ "$keyring" = "$store/key.asc" ]; then
      cp "$chosen_key" "$keyring" || return 1
    else
      apt_merge_key "$keyring" "$store/keys/root$keyring" || return 1
      note_key "$keyring"
      sed -i "s#\([=:, ]\)$keyring#\1$store/keys/root$keyring#" "$store"/all/* "$store"/own/*
    fi
  done
  [ -z "$named" ] || return 0
  mkdir -p "$store/keys/trusted.d"
  for keyring in $keyrings; do cp "$keyring" "$store/keys/trusted.d/$(echo "$keyring" | tr / _)"; done
  for keyring in $changing; do cp "$store/keys/root$keyring" "$store/keys/trusted.d/$(echo "$keyring" | tr / _)"; done
  printf 'Dir::Etc::%s "%s";\n' trusted "$store/keys/none.gpg" trustedparts "$store/keys/trusted.d" >>"$store/apt.conf"
}

# apt_merge_key KEYRING COPY
apt_merge_key() {
  rm -rf "$store/keys/merged"
  mkdir -p "${2%/*}"
  [ ! -s "$1" ] || ring merged --import "$1" || return 1
  ring merged --import "$chosen_key" || return 1
  case $1 in *.asc) ring merged --armor --export ;; *) ring merged --export ;; esac >"$2"
}

apt_install_keys() {
  [ -d "$store/keys/root" ] || return 0
  find "$store/keys/root" -type f -printf '/%P\n' | while read -r keyring; do
    real=$(readlink -m "$keyring")
    install -D -m 644 "$store/keys/root$keyring" "$real.new"
    commit "$real"
  done
}
