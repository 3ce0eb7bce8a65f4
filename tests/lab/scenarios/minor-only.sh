# shellcheck shell=bash
# A patch release in place, with no drain.
# lab: 1 2 1.34.0
# versions: 1.34.3

containers() { kubectl -n shop get pods -o 'jsonpath={range .items[*]}{.metadata.uid} {.status.containerStatuses[*].containerID} {.status.containerStatuses[*].restartCount}{"\n"}{end}'; }
plan <<'YAML'
version: 1.34
strategy: in-place
drain: minor-only
controlPlane: [cp1]
workers: [w1, w2]
YAML

containers >before
show_commands
judged 1.34.3 -- exits 0 apply
says 'The kubelet restarts under its running pods on cp1, w1 and w2'
never_says ' drain'
ran_as_shown
same "the applications' containers" "$(<before)" "$(containers)"
nodes_are_clean
