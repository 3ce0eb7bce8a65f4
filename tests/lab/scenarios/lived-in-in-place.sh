# shellcheck shell=bash
# A lived-in cluster is refused, then goes through two minors in place with its edits, on a pipeline's permissions.
# lab: 1 2

lab live-in
runner_kubeconfig
plan <<'YAML'
version: 1.34.3
strategy: in-place
kubeconfig: runner.conf
allow: [etcd-version]
controlPlane: [cp1]
workers: [w1, w2]
YAML

is_refused() {
  exits 3 apply --dry-run
  says 'blocker\[manifest-drift\]'
  says 'Add .drift: keep. to the plan\.'
}
step "without drift, the edits are a blocker, even beside another"
is_refused
says 'blocker\[version-skip\]'
echo 'via: [1.33.4]' >>plan.yaml
is_refused
never_says 'version-skip'

step "the hint is followed"
echo 'drift: keep' >>plan.yaml
exits 0 apply --dry-run
show_commands
uids >old
watch_api_servers
judged 1.34.3 -- apply
api_servers_were_guarded 3
# The commands that were shown are the first hop's, which ends with its clean-up.
jq -cs '(map(.step) | index("clean-up")) as $last | .[:$last] + (.[$last:] | .[:map(.step // "clean-up" | . != "clean-up") | index(true)]) | .[]' \
  state/kupgrade/logs/*/*.jsonl >first-hop.jsonl
"$LAB_SRC/commands-match" shown.json first-hop.jsonl
same "the Nodes" "$(<old)" "$(uids)"
edits_work cp1
nothing_is_left
nodes_are_clean

kupgrade report plan.yaml >report.md
grep -A4 -E '^#+ Settings' report.md >output || fail "the report has no Settings"
says '^\|'
