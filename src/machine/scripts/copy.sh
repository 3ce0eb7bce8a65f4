# copy CERTIFICATES_DIR ETCD_PREFIX RESTORE_ARGUMENTS NEEDS_KMS COMMAND...: starts a control plane on the snapshot that
# rehearse.sh has taken, and reads every object. Each COMMAND is a component's name and its quoted words.
# Runs in a network namespace of its own. An $encryption takes the place of the API server's configuration.
. ./lib.sh
. ./rehearsal-lib.sh
certificates=$1 prefix=$2 restore_arguments=$3 needs_kms=$4 scratch=$rehearsal
shift 4
. ./etcd-lib.sh
. ./image-pod.sh
. ./stored-objects.sh
umask 077
for command; do printf '%s\n' "$command" >"$scratch/${command%% *}.command"; done
printf '%s\n' "${encryption:-}" >"$scratch/encryption.json"

# Every address leads to this namespace itself: the components listen where the real ones do, and reach nothing else.
ip link set lo up
ip route add local default dev lo
{ ip -6 route add local default dev lo && echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind; } 2>/dev/null || true

value_of() { tr -d "'" <"$scratch/$1.command" | sed -n "s/.* --$2[= ]\([^ ]*\).*/\1/p"; }

# url_of COMPONENT PORT
url_of() {
  address=$(value_of "$1" bind-address) port=$(value_of "$1" secure-port)
  case $address in *:*) address="[$address]" ;; esac
  echo "https://${address:-127.0.0.1}:${port:-$2}"
}

start() {
  [ -f "$scratch/$1.command" ] || return 0
  {
    (
      echo 1000 >/proc/self/oom_score_adj || true
      status=0
      eval "inside $(cat "$scratch/$1.command")" || status=$?
      echo "$status" >"$scratch/$1.status.new"
    ) 2>&1 | { stdbuf -o0 head -c 32M && cat >/dev/null; }
    mv "$scratch/$1.status.new" "$scratch/$1.status"
  } </dev/null >"$scratch/$1.log" 2>&1 &
}
has_ended() { [ -s "$scratch/$1.status" ]; }
answers() { [ "$(ask "$1" -m 3)" = 200 ]; }
has_settled() { has_ended etcd || has_ended "$1" || answers "$2"; }

# await COMPONENT SECONDS URL: reports it unless it becomes healthy.
await() {
  passes "$2" has_settled "$1" "$3" || { grep -a '^\[-\]' "$scratch/body" || echo "it does not answer"; } | emit "health:$1"
  has_settled "$1" "$3" || tail -n 50 "$scratch/$1.log" | emit "log:$1"
}

report_if_ended() {
  has_ended "$1" || return 1
  emit "status:$1" <"$scratch/$1.status"
  { head -n 20 "$scratch/$1.log" && tail -n 1000 "$scratch/$1.log"; } | cut -c1-2000 | emit "log:$1"
}

server=$(url_of kube-apiserver 6443) token=$(head -c 24 /dev/urandom | base64 | tr -d /+)
printf '%s\n' "$token,kupgrade,kupgrade,system:masters" >"$scratch/tokens"
printf '%s\n' "Authorization: Bearer $token" >"$scratch/header"
cat >"$scratch/kubeconfig" <<KUBECONFIG
{"apiVersion": "v1", "kind": "Config", "current-context": "copy", "contexts": [{"name": "copy", "context": {"cluster": "copy", "user": "copy"}}],
  "clusters": [{"name": "copy", "cluster": {"server": "$server", "insecure-skip-tls-verify": true}}],
  "users": [{"name": "copy", "user": {"token": "$token"}}]}
KUBECONFIG

eval "restore_snapshot $restore_arguments"
rm "$scratch/etcd.db"
start etcd
start kube-apiserver
await kube-apiserver 120 "$server/healthz"
if report_if_ended etcd || report_if_ended kube-apiserver || ! answers "$server/version"; then exit 0; fi
start kube-controller-manager
start kube-scheduler
read_every_object
[ ! -f "$scratch/kube-controller-manager.command" ] || await kube-controller-manager 60 "$(url_of kube-controller-manager 10257)/healthz"
[ ! -f "$scratch/kube-scheduler.command" ] || await kube-scheduler 60 "$(url_of kube-scheduler 10259)/healthz"
for component in etcd $components; do report_if_ended "$component" || true; done
