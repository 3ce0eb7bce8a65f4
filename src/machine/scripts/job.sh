# job RUN NAME SECONDS STARTED LINES [ONCE SCRIPT]: starts SCRIPT detached unless it is running, and waits that long for its end.
# Reports what its log has gained since it had so many LINES, if it is still the job that STARTED then.
# ONCE is empty; `once`, for a job that must not succeed twice; or an ID, for a call that may be repeated.
. ./lib.sh
work_in "$1"
job=$private/jobs/$2 seconds=$3 known=$4 known_lines=$5 once=${6:-} script=${7:-}
. ./job-lib.sh
. ./disks.sh

is_answered() {
  case $once in
    '') false ;;
    once) [ "$(cat "$job/status" 2>/dev/null)" = 0 ] ;;
    *) [ "$(cat "$job/id" 2>/dev/null)" = "$once" ] ;;
  esac
}

if [ -n "$script" ]; then make_work; mkdir -p "$job"; exec 9>>"$job/lock"; fi
if [ -n "$script" ] && flock -n 9 && ! is_answered; then
  echo "$once" >"$job/id"
  printf '%s\n' "$script" >"$job/script"
  rm -f "$job/status"
  : >"$job/log"
  sync "$job/id" "$job/log" "$job"
  # A scope of its own, since logind may end all that a session started.
  cd "$job"
  set --
  [ ! -d /run/systemd/system ] || set -- systemd-run --quiet --collect --scope --description "kupgrade: ${job##*/}"
  # shellcheck disable=SC2016 # for the inner shell
  setsid "$@" sh -c 'sh script 9>&-; echo "$?" >status.new; rm -f script; sync status.new; mv status.new status' \
    </dev/null >>"$job/log" 2>&1 &
fi
exec 9>&-

state=$(job_state "$seconds")
echo "$state" | emit state
[ -f "$job/log" ] || exit 0
started=$(stat -c %y "$job/id" 2>/dev/null) || true
seen=0
[ "$started" != "$known" ] || seen=${known_lines:-0}
# A last line with no end may still grow.
if [ "$state" = running ]; then lines=$(wc -l <"$job/log"); else lines=$(grep -ac '' "$job/log") || true; fi
echo "$started" | emit started
echo "$lines" | emit lines
head -n "$lines" "$job/log" | tail -n "+$((seen + 1))" | tail -c 262144 | emit new
tail -c 65536 "$job/log" | tail -n 200 | emit log
case $state in 0 | running) ;; *) full_disks | emit full ;; esac
