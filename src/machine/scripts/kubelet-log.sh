# shellcheck shell=sh
# The kubelet's last complaints.
. ./lib.sh
journalctl -u kubelet -n 300 -o cat --no-pager | grep -iE '^[EF][0-9]{4} |^error|^unknown|failed' | tail -n 6 | emit log
