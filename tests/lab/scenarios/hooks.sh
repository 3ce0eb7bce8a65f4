# shellcheck shell=bash
# A canary, a gate that holds a node and one that never passes, and the hooks that are owed.
# lab: 1 2

cat >note <<'SH'
#!/bin/sh
echo "$1 $KUPGRADE_NODE $KUPGRADE_ROLE $KUPGRADE_POOL $KUPGRADE_FROM $KUPGRADE_TO" | xargs >>calls
SH
chmod +x note
plan <<'YAML'
version: 1.32.3
revision: two
workers:
  - pool: racks
    selector: example.com/rack in (r1, r2)
    hooks:
      gate: { run: 'echo "the light is $(cat light)"; grep -q green light', timeout: 20s }
      beforeDrain: ./note beforeDrain
      afterNode: ./note afterNode
      detach: { run: 'test ! -e /root/stuck || { (trap "" TERM; sleep 987) & sleep 986; }', remote: true, timeout: 2s }
hooks:
  before: ./note before
  after: ./note after
YAML

story() {
  step "the gate holds w1 until the light is green; then the canary stops"
  echo red >light
  start_apply --stop-after 1 -v
  reaches 'waiting: the gate hook: the light is red'
  same "w1 is cordoned" "" "$(field w1 .spec.unschedulable)"
  echo green >light
  ends 4
  says 'gate \| the light is green'

  step "a gate that never passes"
  echo red >light
  exits 1 apply
  says 'error: w2: gate failed: the gate hook did not pass within 20s'
  says '\| the light is red'

  step "a remote hook that outlasts its time"
  echo green >light
  on w2 'touch /root/stuck'
  exits 1 apply
  says 'the detach hook failed: it was still running after 2s'
  on w2 'rm /root/stuck; ! pgrep -f "^sleep 98[67]"'
  same "w2 is cordoned" "" "$(field w2 .spec.unschedulable)"
  apply
}
judged 1.32.3 -- story

same "the hooks' calls" "before 1.32.3 1.32.3
$(for node in w1 w2 w2; do printf '%s worker racks 1.32.3 1.32.3\n' "beforeDrain $node" "afterNode $node"; done)
after 1.32.3 1.32.3" "$(<calls)"
