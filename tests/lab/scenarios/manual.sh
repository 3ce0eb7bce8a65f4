# shellcheck shell=bash
# A new user's first upgrade, by the README's own plan and commands; then the manual's other commands.
# lab: 3 3

repository=$LAB_SRC/../..
export HOME=$PWD/home TERM=xterm
unset XDG_STATE_HOME
mkdir "$HOME"
ln -s "$repository/pipelines" pipelines

# blocks LANGUAGE FILE [HEADING]: what the page's code blocks hold, from that heading on.
blocks() {
  sed -n "/^#* ${3:-}/,\$p" "$repository/$2" | awk -v fence="\`\`\`$1" '/^```$/ { on = 0 } on; $0 == fence { on = 1 }' | grep .
}

# as_written COMMAND...: runs the lines that the command prints.
as_written() {
  local lines
  lines=$("$@")
  exits 0 bash -exc "$lines"
}

step "README.md"
as_written quoted README.md 'kupgrade init'
kupgrade validate plan.yaml --from 1.32.3
blocks yaml README.md >plan.yaml
upgrade=$(blocks sh README.md 'A first upgrade')
judged 1.34.3 -- answers '[y/N]' y "$upgrade" 2
says 'the rehearsal of 1.33.4 has passed'
nothing_is_left
nodes_are_clean

step "ci.md"
as_written blocks sh docs/ci.md
grep -F '**Finished.** 6 nodes done' report.md
grep -q '</html>' report.html

step "logs.md"
as_written blocks sh docs/logs.md
says 'This node has joined the cluster'

step "events.md"
as_written blocks sh docs/events.md
says 'UpgradeFinished +node/w3'

step "permissions.md"
as_written blocks sh docs/permissions.md >/dev/null 2>&1
says '^eyJ'

step "plan.md"
as_written blocks sh docs/plan.md
jq -e .properties.controlPlane plan.schema.json >/dev/null

step "recovery.md"
printf '%s\n' 'version: 1.34.3' 'revision: two' 'workers: [w1, w2, w3]' >plan.yaml
exits 4 apply --stop-after 1
as_written quoted docs/recovery.md 'kupgrade status'
says 'w3 .*1\.34\.3'
answers '[y/N]' y "$(quoted docs/recovery.md 'kupgrade abort')"
says 'the run to 1.34.3 is aborted'
nothing_is_left

step "commands.md: the flags that other commands share with apply"
site=(--kubeconfig "$KUBECONFIG" --context "$(kubectl config current-context)")
start_apply --checkpoint elsewhere
reaches 'w[23] +drain'
signal_apply STOP
KUBECONFIG=/nonexistent exits 0 kupgrade abort plan.yaml --yes --take-over "${site[@]}"
says 'the run to 1.34.3 is aborted'
signal_apply CONT
ends 5
nothing_is_left
nodes_are_clean
KUBECONFIG=/nonexistent kupgrade status plan.yaml -o json --checkpoint elsewhere "${site[@]}" | jq -es 'length > 0'
exits 0 kupgrade report --checkpoint elsewhere
says 'Unfinished'
KUBECONFIG=/nonexistent exits 0 kupgrade init --to 1.34.3 "${site[@]}"
says 'w3'
require_sudo_password cp1 secret
KUBECONFIG=/nonexistent answers 'sudo password' secret 'kupgrade init --to 1.34.3 --ssh cp1 -K'
says 'w3'
