# shellcheck shell=sh
# clean-up RUN
. ./lib.sh
work_in "$1"
rm -rf --one-file-system "$work"
rmdir "${work%/*}" 2>/dev/null || true
