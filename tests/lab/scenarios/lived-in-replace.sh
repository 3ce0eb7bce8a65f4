# shellcheck shell=bash
# A lived-in HA cluster is replaced through two minors with every hand edit kept, from each API server's first start.
# lab: 3 2

lab live-in
plan <<'YAML'
version: 1.34.3
via: [1.33.4]
drift: keep
allow: [etcd-version]
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML

uids >old
watch_api_servers
judged 1.34.3 -- apply
api_was_down_at_most 1
api_servers_were_guarded 9
same "a Node kept its UID" "" "$(uids | comm -12 - old)"
edits_work cp1 cp2 cp3
nothing_is_left
nodes_are_clean
