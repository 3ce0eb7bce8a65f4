# reload RUN SECONDS: restarts the control plane from the manifests that it has. With $is_down, it has not been serving.
. ./lib.sh
. ./health.sh
work_in "$1"
make_scratch
seconds=$2
. ./swap.sh

trap 'bring_back; rm -rf "$scratch"' EXIT
bring_back
cp -aLT "$manifests/." "$scratch/manifests"
set --
for name in etcd $components; do [ ! -f "$manifests/$name.yaml" ] || set -- "$@" "$name"; done

pid=$(kubelet_pid)
[ -n "${is_down:-}" ] || within 10 kubelet_is_steady || fail "the kubelet does not stay up, so the control plane has been left running as it was"
restart "$scratch/manifests" "$@"
# It may be putting off components that have kept failing, or be off itself.
[ -z "${is_down:-}" ] || run systemctl restart kubelet

echo "waiting for the control plane to be healthy"
comes is_healthy || { last_words 0 && fail "the control plane did not come up within ${seconds}s"; }
await_endpoint
