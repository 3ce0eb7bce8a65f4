# Ends a hook that an interrupted run has left running, with its whole process group.
. ./lib.sh
group=$(cat /run/kupgrade-hook 2>/dev/null) || exit 0
has_ended() { ! kill -s 0 -- "-$group" 2>/dev/null; }
kill -s TERM -- "-$group" 2>/dev/null || true
within 50 has_ended || kill -s KILL -- "-$group"
