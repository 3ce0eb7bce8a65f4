# hook SECONDS COMMAND NAME=VALUE...: runs the operator's command, in a process group that ends with it.
. ./lib.sh
seconds=$1 command=$2
shift 2
unset LC_ALL
for variable; do export "${variable?}"; done
status=0
timeout --kill-after=5 "$seconds" sh -c "$command" &
echo $! >/run/kupgrade-hook
wait $! || status=$?
rm -f /run/kupgrade-hook
# timeout stops at its own child, whose children may have ignored the signal.
[ "$status" != 124 ] || kill -s KILL -- "-$!" 2>/dev/null || true
exit "$status"
