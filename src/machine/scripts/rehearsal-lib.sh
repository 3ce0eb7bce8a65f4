# shellcheck disable=SC2154 # see lib.sh
# Where a rehearsal keeps its copy, and how it is ended.

rehearsal=/var/lib/kupgrade/copy

remove_copy() {
  systemctl --quiet kill --signal KILL kupgrade-rehearsal.scope 2>/dev/null || true
  rm -f "$manifests/$probe"-* "$manifests/.$probe"-*
  within 50 rm -rf "$rehearsal" 2>/dev/null || true
  rmdir "${rehearsal%/*}" 2>/dev/null || true
}

# One that another command has begun. Its script holds a lock on the directory.
end_rehearsal() {
  [ -d "$rehearsal" ] || return 0
  exec 7<"$rehearsal"
  if ! flock -n 7; then
    kill "$(cat "$rehearsal/script.pid")" 2>/dev/null || true
    systemctl --quiet kill --signal KILL kupgrade-rehearsal.scope 2>/dev/null || true
    flock -w 20 7 || true
  fi
  exec 7<&-
  remove_copy
}
