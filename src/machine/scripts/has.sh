# shellcheck shell=sh
# has FILE
. ./lib.sh
[ ! -f "$1" ] || echo yes | emit has
