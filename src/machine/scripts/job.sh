# shellcheck shell=sh
# job RUN NAME ONCE SECONDS STARTED LINES SCRIPT: starts SCRIPT detached unless it is running, and waits that long for its end.
# ONCE is empty; `once`, for a job that must not succeed twice; or an ID, for a call that may be repeated.
. ./lib.sh
work_in "$1"
job=$private/jobs/$2 once=$3 seconds=$4 known=$5 known_lines=$6 script=$7
. ./job-lib.sh
make_work
mkdir -p "$job"

is_answered() {
  case $once in
    '') false ;;
    once) [ "$(cat "$job/status" 2>/dev/null)" = 0 ] ;;
    *) [ "$(cat "$job/id" 2>/dev/null)" = "$once" ] ;;
  esac
}

exec 9>>"$job/lock"
if flock -n 9 && ! is_answered; then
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
report_job "$seconds" "$known" "$known_lines"
