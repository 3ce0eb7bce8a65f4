# shellcheck shell=sh disable=SC2154 # the caller sets $job, the job's directory
# A job holds its lock for as long as it lives, and leaves a log and then an exit status.

# report_job SECONDS: waits that long for its end.
report_job() {
  if [ ! -f "$job/log" ]; then
    echo not-started
  elif ! flock -s -w "$1" "$job/lock" true; then
    echo running
  else
    cat "$job/status" 2>/dev/null || echo lost
  fi | emit state
  [ ! -f "$job/log" ] || tail -n 200 "$job/log" | emit log
}
