# When the last of the keys in each keyring for Kubernetes' repository expires. Runs in a mount namespace of its own.
. ./lib.sh
make_unseen_scratch
store=$scratch/packages version=1.0.0 source=preinstalled
. ./packages.sh

# report NAME FILE [OWNER]: with OWNER, only of the keys whose user ID has that word. One that never expires outlasts the rest.
report() {
  has_gpg || { echo "gpg is not installed" | emit problem && exit; }
  [ -n "${3:-}" ] || [ -n "$(keys_in_file "$2")" ] || echo "$1 is missing, or holds no key" | emit problem
  ring empty --with-colons --import-options show-only --import "$2" | awk -F: -v owner="${3:-}" '
    $1 == "pub" { expiry = $7 }
    $1 == "uid" && tolower($10) ~ owner { if (expiry == "") lasts = 1; else if (expiry > last) last = expiry }
    END { if (!lasts) print last }' | emit "expiry:$1"
}

entries=$(apt_sources | while read -r file; do own_entries "$file"; done | sed 's/#.*//')
named=$(apt_keyrings "$entries")
if echo "$entries" | grep -q 'BEGIN PGP PUBLIC KEY'; then
  echo "$entries" | sed -n '/BEGIN PGP/,/END PGP/ { s/.*-----BEGIN/-----BEGIN/; s/^ *\.\{0,1\}//; p }' >"$scratch/key"
  report "$(apt_sources | head -n 1)" "$scratch/key"
elif [ -n "$named" ]; then
  for keyring in $named; do report "$keyring" "$keyring"; done
elif [ -n "$entries" ]; then
  for keyring in $(apt_shared_keyrings); do report "$keyring" "$keyring" kubernetes; done
fi
if [ -n "$(dnf_sources)" ]; then
  rpm -q --qf '%{DESCRIPTION}\n' gpg-pubkey >"$scratch/key" || true
  report "rpm's database" "$scratch/key" kubernetes
fi
