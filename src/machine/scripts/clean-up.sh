# clean-up RUN: with $of_every_run, also what those before it have left; or what an $other_run has.
. ./lib.sh
. ./rehearsal-lib.sh
end_rehearsal
own=$1
for directory in ${of_every_run:+/var/lib/kupgrade/[0-9]*} ${other_run:+"/var/lib/kupgrade/$other_run"} "$own"; do
  [ "$directory" != "/var/lib/kupgrade/$own" ] || continue
  work_in "${directory##*/}"
  [ -d "$work" ] || [ "$directory" = "$own" ] || continue
  for lock in "$private"/jobs/*/lock; do [ ! -e "$lock" ] || flock -s -w 20 "$lock" true || fail "a job is still running"; done
  note_kubeadm_backups
  set --
  [ ! -f "$private/tmp-own" ] || while read -r backup; do set -- "$@" "$backup"; done <"$private/tmp-own"
  rm -f "$manifests/$probe"-* "$manifests/.$probe"-*
  # The list of kubeadm's backups goes last, in case this is cut short.
  run rm -rf --one-file-system "$@" /var/lib/kupgrade-incoming "$manifests/.kupgrade" /run/kupgrade.* /run/kupgrade-* "$work"
done
rmdir "${work%/*}" 2>/dev/null || true
