# lock IDENTITY CHECKPOINT SECONDS [HOLDER]: takes or renews the lock, or reports whose it is. With no HOLDER, releases it.
# It is anyone's once it is that old, and at once for a command that has locked its holder's checkpoint.
. ./lib.sh
lock=/run/lock.kupgrade
exec 9</run
flock -w 10 9

is_line() { [ -n "$2" ] && [ "$(sed -n "$1p" "$lock" 2>/dev/null)" = "$2" ]; }
uptime=$(cut -d. -f1 /proc/uptime)

if [ $# = 3 ]; then
  ! is_line 1 "$1" || rm "$lock"
elif [ ! -s "$lock" ] || [ -n "${takes_over:-}" ] || is_line 1 "$1" || is_line 2 "$2" || [ $((uptime - $(sed -n 3p "$lock"))) -ge "$3" ]; then
  printf '%s\n' "$1" "$2" "$uptime" "$4" >"$lock.new"
  mv "$lock.new" "$lock"
else
  sed -n 3p "$lock" | emit renewed
  sed -n 4p "$lock" | emit holder
fi
