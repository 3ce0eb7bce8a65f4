# start RUN SECONDS: starts a restored control plane.
. ./lib.sh
. ./health.sh
work_in "$1"
seconds=$2
make_scratch
. ./restore-lib.sh

rm -f "$aside_file"
for name in etcd $components; do
  ! cmp -s "$prepared$manifests/$name.yaml" "$manifests/$name.yaml" || continue
  cp -p "$prepared$manifests/$name.yaml" "$manifests/.kupgrade"
  sync "$manifests/.kupgrade"
  run mv "$manifests/.kupgrade" "$manifests/$name.yaml"
done
echo "waiting for the control plane to be healthy"
comes is_healthy || { last_words 0 && fail "the control plane did not come up within ${seconds}s"; }
await_endpoint
# It has backed off while its API server was away.
run systemctl restart kubelet
