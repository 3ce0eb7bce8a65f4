# complaints RUN: what the kubelet, and each component that is not running, has logged since the run
# last began to start them.
. ./lib.sh
work_in "$1"
since=$(for job in join restart upgrade etcd retag restore configure credentials reload; do stat -c %.6Y "$private/jobs/$job/id" || true; done 2>/dev/null | sort -n | tail -n 1)
: "${since:=$(($(date +%s) - 600))}"
journalctl -u kubelet --since "@$since" -o cat --no-pager 2>/dev/null | grep -avE '^[IW][0-9]{4} ' | tail -n 2000 | cut -c1-2000 | emit kubelet
last_words "$since" 2>/dev/null | emit components
