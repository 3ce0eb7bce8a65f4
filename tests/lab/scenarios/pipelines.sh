# shellcheck shell=bash
# The commands of both CI examples, with no terminal and only the documented permissions.
# lab: 1 2

repository=$LAB_SRC/../..
step "a user with the roles in the manual, and no others"
runner_kubeconfig

# commands FILE REGEX: the example's kupgrade commands that match.
commands() { sed -nE 's/^ *(- |run: )?((exec )?kupgrade .*)/\2/p' "$repository/pipelines/$1" | grep -E -- "$2"; }

# checkout NAME REVISION: each job starts in a clean directory.
checkout() {
  mkdir -p "$top/$1"
  cd "$top/$1" || return
  printf '%s\n' 'version: 1.32.3' "revision: $2" 'workers: [w1, w2]' "backupDir: $top/backups" >plan.yaml
}

# pipeline FILE SIGNAL STATUS
pipeline() {
  local apply status=0
  export KUBECONFIG=$top/runner.conf GITHUB_STEP_SUMMARY=report.md
  apply=$(commands "$1" --yes)
  checkout "$1.dry-run" "$1"
  exits 0 setsid -w bash -ec "$(commands "$1" --dry-run)" </dev/null
  says 'dry run: no blocker'

  step "the job is cut off by SIG$2"
  checkout "$1.first" "$1"
  setsid bash -ec "$apply" </dev/null >background.log 2>&1 &
  reaches 'w1 +install'
  kill "-$2" $!
  wait $! || status=$?
  same "its status" "$3" "$status"
  bash -ec "$(commands "$1" report)"
  grep -F '**Unfinished.**' report.md

  step "and retried"
  checkout "$1.retry" "$1"
  exits 0 setsid -w bash -ec "$apply" </dev/null
  ! grep -q $'\e' output || fail "a log holds an escape code"
  bash -ec "$(commands "$1" report)"
  cat report.md
  grep -qF '**Finished.** 2 nodes done' report.md
  grep -q 'over 2 commands' report.html
}

export top=$PWD repository
judged 1.32.3 -- pipeline github-actions.yml INT 130
judged 1.32.3 -- pipeline gitlab-ci.yml KILL 137
nothing_is_left

step "Kubernetes Events"
same "the run's" "UpgradeFinished UpgradeResumed UpgradeStarted UpgradeStopped" \
  "$(kubectl -n kube-system get events -l kupgrade/run -o 'jsonpath={range .items[*]}{.reason}{"\n"}{end}' | sort -u | xargs)"
kubectl describe node w1 >output
says 'UpgradeFinished .* kupgrade'

step "on a terminal, with colour and without; and the flags that name a cluster"
checkout terminal later
context=$(kubectl config current-context)
dry_run="kupgrade apply plan.yaml --dry-run --kubeconfig $top/runner.conf --context $context --skip w2"
KUBECONFIG=/nonexistent TERM=xterm exits 0 script -qec "$dry_run" /dev/null
says $'\e\\[[0-9;]*m'
says 'Left for later: w2'
TERM=xterm NO_COLOR=1 exits 0 script -qec "$dry_run" /dev/null
! grep -qE $'\e\\[[0-9;]*m' output || fail "colour despite NO_COLOR"

step "the keys that name a cluster and a login"
printf '%s\n' "kubeconfig: $top/runner.conf" "context: $context" \
  "ssh: { configFile: $top/ssh_config, user: ops, port: 22, identityFile: $LAB_DIR/$LAB_NAME/ssh/id_ed25519 }" >>plan.yaml
echo "UserKnownHostsFile $LAB_DIR/$LAB_NAME/ssh/known_hosts" >"$top/ssh_config"
KUBECONFIG=/nonexistent exits 0 apply --dry-run

step "a sudo password, asked for"
require_sudo_password w1 secret
exits 3 apply --dry-run
answers 'sudo password' secret 'kupgrade apply plan.yaml --dry-run --ask-sudo-password'
! grep -q secret output || fail "the password was shown"
