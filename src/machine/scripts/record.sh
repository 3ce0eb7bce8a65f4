# record FILE TEXT: a manifest may hold a secret, and so may this.
. ./lib.sh
(umask 077 && printf '%s\n' "$2" >"$1.new")
sync "$1.new"
run mv "$1.new" "$1"
