# shellcheck shell=bash
# The words that scenarios are written in. A scenario runs under `lab run`, in a directory of its own.
set -Eeuo pipefail
trap 'echo "FAILED at ${BASH_SOURCE[0]:-}:$LINENO: $BASH_COMMAND" >&2' ERR

export XDG_STATE_HOME=$PWD/state

step() { printf -- '--- %s\n' "$*" >&2; }
fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# on HOST SCRIPT: runs a script as root on a machine.
on() { ssh -o BatchMode=yes "$1" sudo bash -es <<<"$2"; }

# install_deb HOST PACKAGE: one that the scenario's header has `lab debs` fetch.
install_deb() {
  tar -C "$LAB_DIR/cache/debs" --exclude partial -c "$2" | ssh "$1" tar -xC /var/tmp
  on "$1" "DEBIAN_FRONTEND=noninteractive apt-get install -qq -o Dpkg::Options::=--force-confold /var/tmp/$2/*.deb >/dev/null"
}

# plan: standard input becomes plan.yaml.
plan() { { cat && echo "backupDir: backups"; } >plan.yaml; }

# exits STATUS COMMAND...: runs a command, keeping its output for `says`.
exits() {
  local status=0
  "${@:2}" 2>&1 | tee output >&2 || status=${PIPESTATUS[0]}
  [[ $status == "$1" ]] || fail "exit status $status, not $1: ${*:2}"
}

# answers PROMPT ANSWER SCRIPT [TIMES]: runs it on a terminal, where it must succeed, keeping its output for `says`.
answers() {
  local time
  rm -f output
  for ((time = 1; time <= ${4:-1}; time++)); do within 300 has_asked "$1" "$time" && sleep 1 && echo "$2"; done | SHELL=/bin/bash exits 0 script -qefc "set -e; $3" /dev/null
}

has_asked() { (($(grep -cF "$1" output) >= $2)); }

# require_sudo_password HOST PASSWORD
require_sudo_password() { on "$1" "echo ops:$2 | chpasswd; echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/zz-password"; }

says() { grep -qE -- "$1" output || fail "the output lacks: $1"; }

never_says() { ! grep -E -- "$1" output || fail "the output has: $1"; }

# same WHAT EXPECTED ACTUAL
same() { [[ $2 == "$3" ]] || { diff <(echo "$2") <(echo "$3") >&2 || fail "$1"; }; }

# within SECONDS COMMAND...: waits for a command to succeed.
within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "not within $1 s: ${*:2}"
    sleep 0.2
  done
}

# judged VERSION [OLD=NEW...] [--changes=SETTING...] -- COMMAND...: the judge must list no fault. COMMAND may be a function.
judged() {
  local before=() status=0
  while [[ $1 != -- ]]; do before+=("$1") && shift; done
  judge "${before[@]}" -- bash -c "set -Eeuo pipefail; $(declare -f); \"\$@\"" story "${@:2}" >verdict || status=$?
  cat verdict >&2
  ((status == 0)) || jq -se --arg expected "${expected_faults:-^$}" 'length == 1 and all(.[0].faults[]; test($expected))' verdict >/dev/null ||
    fail "the judge lists faults"
}

# judged_restore VERSION -- COMMAND...: a restore starts the snapshot's pods anew, so Services go down. Nothing else may be a fault.
judged_restore() { expected_faults='^service .*: down for' judged "$@"; }

apply() { kupgrade apply plan.yaml --yes "$@"; }
rehearse() { kupgrade rehearse plan.yaml --yes "$@"; }
rollback() { kupgrade rollback plan.yaml --yes "$@"; }
restore() { kupgrade restore plan.yaml --yes "$@"; }
configure() { kupgrade configure plan.yaml --yes "$@"; }
renew() { kupgrade renew plan.yaml --yes "$@"; }
api_was_down_at_most() { jq -e ".api_down_s <= $1" verdict >/dev/null || fail "the API was down for more than $1 s"; }

# start COMMAND [FLAG...]: runs it in the background, with its output in background.log.
start() {
  rm -f background.log
  # The scenario itself may be under nohup.
  env --default-signal=HUP kupgrade "$1" plan.yaml --yes "${@:2}" > >(tee background.log >&2) 2>&1 &
  background=$!
}
# shellcheck disable=SC2120 # scenarios pass flags
start_apply() { start apply "$@"; }
reaches() { within 600 grep -qE -- "$1" background.log; }
signal_apply() { kill "-$1" "$background"; }
apply_pid() { echo "$background"; }
kill_apply() { kill -9 "$background" && { wait "$background" || true; }; }

# ends STATUS: waits for the background run, keeping its output for `says`.
ends() {
  local status=0
  wait "$background" || status=$?
  within 5 grep -qE '^(ok|error|stopped):' background.log
  cp background.log output
  [[ $status == "$1" ]] || fail "exit status $status, not $1"
}

# fault TEXT: announces a fault, which may cost one rerun.
fault() { step "$*" && may_rerun=yes; }

# Starts the run again, if the last fault has not yet cost a rerun.
rerun() {
  [[ -n ${may_rerun:-} ]] || fail "a rerun that no fault allows"
  may_rerun=
  step "run again"
  start_apply
}

# goes_on_to REGEX: waits for that line of the background run, or of its rerun if it fails first.
goes_on_to() {
  within 900 grep -qE -- "$1|^error:" background.log
  grep -qE -- "$1" background.log && return
  ends 1
  rerun
  reaches "$1"
}

# Every Node's labels, annotations and spec.
identities() {
  kubectl get nodes -o json | jq -S '.items[] | .metadata.labels,
    (.metadata.annotations | del(.["kubeadm.alpha.kubernetes.io/cri-socket", "kupgrade/revision"])),
    (.spec | .taints |= (. // [] | map(del(.timeAdded)) | sort))'
}

nothing_is_left() {
  local objects tokens
  objects=$(kubectl -n kube-system get leases,configmaps -o name)
  tokens=$(kubectl -n kube-system get secrets -l kupgrade/run -o name)
  same "left in the cluster" "" "$(grep kupgrade <<<"$objects" || true)$tokens"
}

# No Node has a mark of a run's, and no Node's machine has a run's directory.
nodes_are_clean() {
  local nodes node leftovers files
  nodes=$(kubectl get nodes -o json)
  leftovers=$(jq -r '.items[] | (.metadata | .labels + .annotations | keys[]), .spec.taints[]?.key
    | select(test("^kupgrade/(?!revision$)|/scale-down-disabled$"))' <<<"$nodes")
  same "kupgrade's labels, annotations and taints on Nodes" "" "$leftovers"
  for node in $(jq -r '.items[].metadata.name' <<<"$nodes"); do
    files=$(on "$node" '[ ! -e /var/lib/kupgrade ] || find /var/lib/kupgrade -mindepth 1 -maxdepth 1 ! -name snapshots')
    same "files on $node" "" "$files"
  done
}

# show_commands [COMMAND], before it runs; and after it, ran_as_shown.
# shellcheck disable=SC2120 # scenarios pass one
show_commands() { "${1:-apply}" --dry-run -v -o json | jq 'select(.type == "commands").commands' >shown.json; }
ran_as_shown() { "$LAB_SRC/commands-match" shown.json "${XDG_STATE_HOME:-$HOME/.local/state}"/kupgrade/logs/*/*.jsonl; }
# How often an API server has been kept stopped for a load balancer's sake.
pauses() { cat "${XDG_STATE_HOME:-$HOME/.local/state}"/kupgrade/logs/*/*.jsonl | grep -c 'keeping the API server stopped' || true; }

# quoted FILE START: the command in that page's text that starts so.
# shellcheck disable=SC2016 # the backticks are Markdown's
quoted() { grep -om1 "\`$2[^\`]*\`" <(sed '/^```/,/^```$/d' "$LAB_SRC/../../$1") | tr -d '`'; }

# serves NODE: its API server's version, and the minor that it emulates if that is another.
serves() {
  kubectl --server "https://$1:6443" get --raw /version |
    jq -r '.gitVersion + if (.emulationMinor // .minor) == .minor then "" else " as 1.\(.emulationMinor)" end'
}

# write NAME: a Secret, which has_written looks for.
write() { within 60 kubectl -n shop create secret generic "$1"; }
has_written() { kubectl -n shop get secret "$@" >/dev/null; }

field() { kubectl get node "$1" -o "jsonpath={$2}"; }
uids() { kubectl get nodes -o 'jsonpath={range .items[*]}{.metadata.uid}{"\n"}{end}' | sort; }

# reconfigure SED_SCRIPT CONTROL_PLANE...: edits kubeadm-config, and has kubeadm apply it to the API servers.
reconfigure() {
  local node pid
  kubectl -n kube-system get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}' | sed "$1" >cluster.yaml
  kubectl -n kube-system create configmap kubeadm-config --from-file ClusterConfiguration=cluster.yaml --dry-run=client -o yaml | kubectl replace -f -
  for node in "${@:2}"; do
    pid=$(on "$node" 'pidof kube-apiserver')
    ssh "$node" 'cat >cluster.yaml' <cluster.yaml
    on "$node" "kubeadm init phase control-plane apiserver --config cluster.yaml; sleep 2; kill -9 $pid || true"
    within 120 kubectl --server "https://$node:6443" get --raw /readyz
  done
  within 120 kubectl wait node --all --for condition=Ready
}

# encrypt_secrets CONTROL_PLANE...: with the key in pki/, where a reset deletes it.
encrypt_secrets() {
  local node key file=/etc/kubernetes/pki/secrets/encryption.yaml
  key=$(head -c 32 /dev/urandom | base64)
  for node; do
    on "$node" "install -D -m 600 /dev/stdin $file <<<'---
      {apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration,
      resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: one, secret: \"$key\"}]}}, {identity: {}}]}]}'"
  done
  reconfigure "s#^apiServer: .*#apiServer: {extraArgs: [{name: encryption-provider-config, value: $file}]}#" "$@"
  within 30 kubectl -n shop annotate secret marker encrypted=yes
  on "$1" 'grep -qa k8s:enc:aescbc /var/lib/etcd/member/wal/*.wal'
}

# runner_kubeconfig: writes runner.conf, for a user with the roles in the manual and no others.
runner_kubeconfig() {
  kubectl apply -f "$LAB_SRC/../../pipelines/rbac.yaml"
  kubectl config view --raw --minify >runner.conf
  kubectl --kubeconfig runner.conf config set-credentials runner --token "$(kubectl -n kube-system create token kupgrade)"
  kubectl --kubeconfig runner.conf config set-context --current --user runner
  kubectl --kubeconfig runner.conf config delete-user kubernetes-admin
}

# edit_object KIND NAME JQ_FILTER: of an object in kube-system.
edit_object() { kubectl -n kube-system get "$1" "$2" -o json | jq "del(.metadata.resourceVersion) | $3" | kubectl replace -f -; }

# edit_config CONFIG_MAP KEY SED_SCRIPT: and changes nothing on the nodes.
edit_config() {
  kubectl -n kube-system get configmap "$1" -o json | jq -j --arg key "$2" '.data[$key]' | sed "$3" >edited.yaml
  kubectl -n kube-system patch configmap "$1" -p "$(jq -Rs --arg key "$2" '{data: {($key): .}}' edited.yaml)"
}

# expires_in DAYS NODE NAME...: signs those certificates and kubeconfigs again. See files/shorten.
expires_in() { ssh -o BatchMode=yes "$2" sudo bash -es "$1" "${@:3}" <"$LAB_SRC/files/shorten"; }

# edit_manifest NODE COMPONENT SED_SCRIPT: and waits until the component runs as edited.
edit_manifest() {
  local hash
  hash=$(manifest_hash "$1" "$2")
  on "$1" "cd /etc/kubernetes; sed -f - manifests/$2.yaml >edited <<'SED'
$3
SED
    systemctl stop kubelet; mv edited manifests/$2.yaml; kill -9 \$(pidof $2); systemctl start kubelet"
  within 180 runs_as_edited "$1" "$2" "$hash"
}
manifest_hash() { kubectl -n kube-system get pod "$2-$1" -o 'jsonpath={.metadata.annotations.kubernetes\.io/config\.hash}'; }
runs_as_edited() {
  local hash
  hash=$(manifest_hash "$1" "$2") && [[ $hash != "$3" ]] &&
    kubectl -n kube-system wait --for condition=Ready --timeout 5s "pod/$2-$1" "node/$1"
}

# After `lab live-in`: notes the command line of each API server of this lab, until the scenario ends.
watch_api_servers() {
  local pid
  while sleep 0.2; do
    for pid in $(pgrep -x kube-apiserver); do
      ! grep -qs "/kupgrade-lab-$LAB_NAME-[a-z0-9]*/" "/proc/$pid/cgroup" || echo "$pid $(ps -ww -o args= "$pid" || true)"
    done
  done >api-servers &
  watcher=$!
  trap 'kill $watcher' EXIT
}

# api_servers_were_guarded AT_LEAST: that many were seen, and none without its audit, OIDC or encryption flags.
api_servers_were_guarded() {
  local flag servers
  servers=$(grep -e --etcd-servers api-servers | sort -u)
  (($(wc -l <<<"$servers") >= $1)) || fail "fewer than $1 API servers were seen"
  for flag in audit-policy-file audit-log-path oidc-issuer-url encryption-provider-config; do
    same "an API server ran without --$flag" "" "$(grep -ve "--$flag=" <<<"$servers" || true)"
  done
}

# edits_work CONTROL_PLANE...: what `lab live-in` set up has its effect, which the judge does not try.
edits_work() {
  local node
  for node; do
    kubectl --server "https://$node:6443" -n shop create secret generic "through-$node"
    within 10 on "$node" "grep -q through-$node /var/log/kubernetes/audit-$node.log"
    on "$node" "grep -qa 'k8s:enc:aescbc' /srv/etcd/member/wal/*.wal; test ! -e /var/lib/etcd/member"
    curl -fsS --noproxy '*' -m 5 -o /dev/null "http://$node:2381/metrics"
    same "files on $node that name the proxy" "" "$(on "$node" 'grep -rli _proxy /etc/kubernetes/manifests || true')"
  done
  kubectl -n kube-system get configmap kubelet-config -o 'jsonpath={.data.kubelet}' | grep -x 'cpuManagerPolicy: static'
}

hold_back_node() { hold_back nodes "$1"; }

# hold_back RESOURCE NAME: an admission policy denies the creation of that object, and of no other.
hold_back() {
  kubectl apply -f - <<YAML
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: hold}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [$1]}]},
  validations: [{expression: "object.metadata.name != '$2'"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: hold}, spec: {policyName: hold, validationActions: [Deny]}}
YAML
}

pods_of() { kubectl -n shop get pods -l "app=$1" -o 'jsonpath={range .items[*]}{.metadata.uid} {.status.containerStatuses[0].containerID}{"\n"}{end}'; }

# database NODE: two replicas on that node, neither of which may go.
database() {
  kubectl -n shop apply -f - <<YAML
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {replicas: 2, selector: {matchLabels: {app: db}}, template: {
  metadata: {labels: {app: db}}, spec: {nodeName: $1, terminationGracePeriodSeconds: 1,
  containers: [{name: db, image: registry.k8s.io/busybox, command: [sleep, infinity]}]}}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 2, selector: {matchLabels: {app: db}}}}
YAML
  kubectl -n shop rollout status deployment db --timeout 120s
}

# join_by_hand NODE [FLAG...]: and uncordons it.
join_by_hand() {
  on "$1" "$(on cp1 'kubeadm token create --print-join-command abcdef.0123456789abcdef') ${*:2}" >/dev/null
  on cp1 'kubeadm token delete abcdef'
  kubectl uncordon "$1"
}
