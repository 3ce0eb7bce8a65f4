# shellcheck disable=SC2034,SC2154 # see packages.sh
# Which key a repository's signature may be checked with. A key's life is extended under the same
# fingerprint, so a served copy of a key that the machine trusts is taken. Any other must be $signing_key.

has_gpg() { command -v gpg >/dev/null; }

# ring NAME ARGUMENT...: gpg, on a keyring of ours.
ring() {
  ring_home=$store/keys/$1
  shift
  [ -d "$ring_home" ] || (umask 077 && mkdir -p "$ring_home")
  gpg --homedir "$ring_home" --batch --quiet --no-autostart --trust-model always "$@" 2>/dev/null
}
forget_keys() { rm -rf "$store/keys" && mkdir -p "$store/keys"; }

# Each key and subkey as `FINGERPRINT ID STATE`, where the fingerprint is the primary key's.
key_table() {
  awk -F: '$1 == "pub" { primary = "" }
    $1 == "pub" || $1 == "sub" { id = $5; state = $2 == "e" ? "expired" : $2 == "r" ? "revoked" : "live" }
    $1 == "fpr" { if (primary == "") primary = $10; print primary, id, state }'
}
keys_in_ring() { ring "$1" --with-colons --with-fingerprint --with-fingerprint --list-keys | key_table; }
keys_in_file() { ring empty --with-colons --with-fingerprint --with-fingerprint --import-options show-only --import "$1" | key_table; }

# signers_of SIGNATURE [DATA]: their IDs.
signers_of() { ring empty --status-fd 1 --verify "$@" | awk '$2 == "ERRSIG" { print substr($3, length($3) - 15) }'; }

# gather_keys URL CONDITION...: into the ring `served`, until the condition holds. The repository of a
# minor that has ended goes on serving the expired copy, so those of later minors are asked too.
gather_keys() {
  key_url=$1
  shift
  for _ in $(seq 40); do
    ! "$@" || return 0
    fetch -m 15 -o "$store/keys/fetched" "$key_url" 2>/dev/null && [ -n "$(keys_in_file "$store/keys/fetched")" ] || return 0
    ring served --import "$store/keys/fetched" || true
    key_minor=$(echo "$key_url" | sed -nE 's#.*/v[0-9]+\.([0-9]+)/(deb|rpm)/.*#\1#p')
    [ -n "$key_minor" ] || return 0
    key_url=$(echo "$key_url" | sed -E "s#(.*/v[0-9]+\.)[0-9]+(/(deb|rpm)/)#\1$((key_minor + 1))\2#")
  done
}
has_live_signer() { keys_in_ring served | grep -q " $signer live$"; }

# choose_key SIGNER URL...: with the machine's keys in the ring `trusted`, writes the newest copy of that
# one key to $chosen_key, and sets $fingerprint and $key_state. Or it sets $key_problem, and fails.
# With $takes_served_key, the machine has no key for the repository yet, and any will do.
choose_key() {
  signer=$1 chosen_key=$store/keys/chosen.asc
  shift
  # Merged with the machine's copy, a served one cannot undo a revocation.
  ring trusted --export | ring served --import || true
  for each_url; do gather_keys "$each_url" has_live_signer; done
  fingerprint=$({ keys_in_ring trusted && keys_in_ring served; } | awk -v id="$signer" '$2 == id { print $1; exit }')
  key_state=$(keys_in_ring served | sed -n "s/^$fingerprint $signer //p")
  if [ -z "$fingerprint" ]; then
    key_problem="Kubernetes' repository is signed with the key $signer, which this machine does not trust and the repository does not serve"
  elif ! is_trusted && [ "$fingerprint" != "${signing_key:-}" ] && [ -z "${takes_served_key:-}" ]; then
    key_problem="Kubernetes' repository is signed with the key $fingerprint, which this machine does not trust; \`packages.signingKey: $fingerprint\` in the plan accepts it"
  elif [ "$key_state" = revoked ]; then
    key_problem="the key that signs Kubernetes' repository, $fingerprint, has been revoked"
  else
    ring served --armor --export-options export-minimal --export "$fingerprint" >"$chosen_key"
    # gpg also exports any key that lists this one among its subkeys.
    [ "$(keys_in_file "$chosen_key" | cut -d' ' -f1 | sort -u)" != "$fingerprint" ] || return 0
    key_problem="the key that signs Kubernetes' repository, $fingerprint, is served as a part of another key"
  fi
  return 1
}

is_trusted() { keys_in_ring trusted | grep -q "^$fingerprint "; }

# is_outdated FILE: it holds the chosen key, in a copy that cannot check the signature.
is_outdated() {
  held_keys=$(keys_in_file "$1")
  echo "$held_keys" | grep -q "^$fingerprint " && ! echo "$held_keys" | grep -qx "$fingerprint $signer live"
}

# note_key PLACE: for the dry run, that the chosen key goes there.
note_key() { if is_trusted; then echo "$1" >>"$store/keys/renewed-keys"; else echo "$1" >>"$store/keys/added-keys"; fi; }

not_renewed() { key_problem="the key that signs Kubernetes' repository, $fingerprint, has expired, and no renewed copy of it is served"; }

# lacks_gpg expired|unknown
lacks_gpg() {
  case $1 in
    expired) key_problem="the key that signs Kubernetes' repository has expired; install gpg on this machine, so that kupgrade can renew it" ;;
    *) key_problem="Kubernetes' repository is signed with a key that this machine does not trust; install gpg on it, so that kupgrade can name the key" ;;
  esac
}
