# pod-network RUN IMAGE_REPOSITORY WANTED...: starts a pod here, and tries each of `service` and `dns` from
# its network. It is a static pod, which needs no right to create pods. Runs in a mount namespace of its own.
. ./lib.sh
work_in "$1"
repository=$2
shift 2

give_up() {
  echo "$*" | emit trouble
  exit 0
}

grep -qE "staticPodPath\"?: *[\"']?$manifests" "$(kubelet_config_file)" || give_up "its kubelet runs no static pods from $manifests"
image=$("$kubeadm" config images list --kubernetes-version "$("$kubeadm" version -o short)" --image-repository "$repository" 2>/dev/null |
  grep /pause:) || give_up "kubeadm names no pause image"

name=$probe-$(cut -c1-8 /proc/sys/kernel/random/uuid)
make_unseen_scratch
trap 'rm -f "$manifests/$name.json"' EXIT
trap 'exit 1' HUP PIPE TERM
mkdir -p "$manifests"
rm -f "$manifests/$probe"-* "$manifests/.$probe"-*
cat >"$manifests/.$name" <<POD
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "$name", "namespace": "kube-system"}, "spec": {
  "terminationGracePeriodSeconds": 1, "enableServiceLinks": false, "tolerations": [{"operator": "Exists"}],
  "securityContext": {"runAsNonRoot": true, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
  "containers": [{"name": "pause", "image": "$image", "env": [{"name": "KUPGRADE_PROBE", "value": "$name"}],
    "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}
POD
run mv "$manifests/.$name" "$manifests/$name.json"

has_started() {
  pid=$(grep -lszx "KUPGRADE_PROBE=$name" /proc/[0-9]*/environ | cut -d/ -f3 | sort -n | head -n 1)
  [ -n "$pid" ]
}
variable() { tr '\0' '\n' <"/proc/$pid/environ" | sed -n "s/^$1=//p"; }

service() {
  host=$(variable KUBERNETES_SERVICE_HOST)
  case $host in *:*) host="[$host]" ;; esac
  nsenter -t "$pid" -n curl -gks -m 2 --noproxy '*' -o /dev/null "https://$host:$(variable KUBERNETES_SERVICE_PORT)/"
}

dns() { RES_OPTIONS='timeout:1 attempts:1' timeout 3 nsenter -t "$pid" -n getent -s dns ahosts kubernetes.default.svc >/dev/null; }

passes 30 has_started ||
  give_up "it has not started. $(journalctl -u kubelet -n 500 -o cat --no-pager | grep -aF "$name" | grep -ao 'err=".*' | tail -n 1 | cut -c1-400)"
cat "/proc/$pid/root/etc/resolv.conf" >"$scratch/resolv.conf"
[ ! -e /etc/resolv.conf ] || mount --bind "$scratch/resolv.conf" /etc/resolv.conf
for check; do
  { ! passes 5 "$check" || affirm "$check"; } &
done
wait
