# shellcheck shell=bash
# A finished patch release is rolled back, killed midway, with every write kept.
# lab: 1 2 1.34.0
# versions: 1.34.0 1.34.3

plan <<'YAML'
version: 1.34.3
controlPlane: [cp1]
workers: [w1, w2]
YAML

there_and_back() {
  apply
  write after-the-upgrade
  exits 2 kupgrade rollback plan.yaml
  start rollback
  reaches 'the whole of run .* is undone, and no write is lost'
  reaches 'w1 +install'
  kill_apply
  exits 0 rollback
}
judged 1.34.0 -- there_and_back
has_written after-the-upgrade
nothing_is_left
nodes_are_clean
exits 0 rollback
says 'nothing to do'
