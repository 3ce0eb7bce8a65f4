# shellcheck disable=SC2154 # the caller sets $job, the job's directory
# A job holds its lock for as long as it lives, and leaves a log and then an exit status.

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
