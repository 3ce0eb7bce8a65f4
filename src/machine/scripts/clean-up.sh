# clean-up RUN
. ./lib.sh
work_in "$1"
for lock in "$private"/jobs/*/lock; do [ ! -e "$lock" ] || flock -s -w 20 "$lock" true || fail "a job is still running"; done
note_kubeadm_backups
set --
[ ! -f "$private/tmp-own" ] || while read -r backup; do set -- "$@" "$backup"; done <"$private/tmp-own"
rm -f "$manifests/$probe"-* "$manifests/.$probe"-*
# The list of kubeadm's backups goes last, in case this is cut short.
run rm -rf --one-file-system "$@" /var/lib/kupgrade-incoming "$manifests/.kupgrade" /run/kupgrade.* /run/kupgrade-* "$work"
rmdir "${work%/*}" 2>/dev/null || true
