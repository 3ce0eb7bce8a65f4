# has FILE
. ./lib.sh
[ ! -f "$1" ] || affirm has
