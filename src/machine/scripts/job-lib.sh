# shellcheck shell=sh disable=SC2154 # the caller sets $job, the job's directory
# A job holds its lock for as long as it lives, and leaves a log and then an exit status.
. ./disks.sh

# job_state SECONDS: waits that long for its end.
job_state() {
  if [ ! -f "$job/log" ]; then
    echo not-started
  elif ! flock -s -w "$1" "$job/lock" true; then
    echo running
  else
    cat "$job/status" 2>/dev/null || echo lost
  fi
}

# report_job SECONDS STARTED LINES: with what its log has gained since it had so many lines, if it is
# still the job that started then.
report_job() {
  state=$(job_state "$1")
  echo "$state" | emit state
  [ -f "$job/log" ] || return 0
  started=$(stat -c %y "$job/id" 2>/dev/null) || true
  seen=0
  [ "$started" != "$2" ] || seen=$3
  # A last line with no end may still grow.
  if [ "$state" = running ]; then lines=$(wc -l <"$job/log"); else lines=$(grep -ac '' "$job/log") || true; fi
  echo "$started" | emit started
  echo "$lines" | emit lines
  head -n "$lines" "$job/log" | tail -n "+$((seen + 1))" | tail -c 262144 | emit new
  tail -c 65536 "$job/log" | tail -n 200 | emit log
  case $state in 0 | running) ;; *) full_disks | emit full ;; esac
}
