# The IDs of the containers that have a process.
. ./lib.sh
grep -shoE '[0-9a-f]{64}' /proc/[0-9]*/cgroup | sort -u | emit running
