# read FILE
. ./lib.sh
[ -f "$1" ] || fail "there is no file $1"
emit text <"$1"
