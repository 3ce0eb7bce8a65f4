# snapshots [FILE]: what is beside each snapshot on this machine; or the size of that one, and whether it is whole.
. ./lib.sh
if [ $# = 0 ]; then
  cat /var/lib/kupgrade/snapshots/*.json 2>/dev/null | emit infos
elif [ -f "$1" ]; then
  du -m "$1" | cut -f1 | emit megabytes
  ! is_whole_snapshot "$1" || affirm whole
fi
