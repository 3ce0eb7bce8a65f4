# shellcheck shell=sh
# clean-up RUN
. ./lib.sh
work_in "$1"
for lock in "$private"/jobs/*/lock; do [ ! -e "$lock" ] || flock -s -w 20 "$lock" true || fail "a job is still running"; done
rm -rf --one-file-system "$work"
rmdir "${work%/*}" 2>/dev/null || true
