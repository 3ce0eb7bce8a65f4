# reload RUN SECONDS: restarts the control plane from the manifests that it has. With $is_down, it has not been serving.
. ./lib.sh
. ./health.sh
work_in "$1"
make_scratch
seconds=$2
. ./swap.sh

trap 'bring_back; rm -rf "$scratch"; [ -z "${is_down:-}" ] || systemctl start kubelet' EXIT
bring_back
cp -aLT "$manifests/." "$scratch/manifests"
set --
for name in etcd $components; do [ ! -f "$manifests/$name.yaml" ] || set -- "$@" "$name"; done

pid=$(kubelet_pid)
[ -n "${is_down:-}" ] || within 10 kubelet_is_steady || fail "the kubelet does not stay up, so the control plane has been left running as it was"
# With no API, a kubelet is slow to stop a pod, and it may be putting off components that have kept failing.
[ -z "${is_down:-}" ] || run systemctl stop kubelet
restart "$scratch/manifests" "$@"
[ -z "${is_down:-}" ] || run systemctl start kubelet

echo "waiting for the control plane to be healthy"
comes is_healthy || { last_words 0 && fail "the control plane did not come up within ${seconds}s"; }

# A container that has a single file mounted keeps the old one, as kube-vip does admin.conf. The kubelet starts it again.
holders() {
  grep -lsE '^([^ ]+ ){3}[^ ]*/kubernetes/[^ ]*\.(conf|crt|key)//deleted ' /proc/[0-9]*/mountinfo | cut -d/ -f3 |
    while read -r holder; do ! grep -qs kubepods "/proc/$holder/cgroup" || echo "$holder"; done
}
has_no_holders() { [ -z "$(holders)" ]; }
for each_signal in TERM KILL; do
  for holder in $(holders); do run kill "-$each_signal" "$holder" || true; done
  within 100 has_no_holders || true
done
await_endpoint
