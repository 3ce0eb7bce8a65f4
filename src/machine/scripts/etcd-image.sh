# etcd-image RUN CRI_SOCKET SECONDS IMAGE...: restarts etcd from the first of those that is to be had.
. ./lib.sh
. ./health.sh
work_in "$1"
make_work
make_scratch
socket=$2 seconds=$3 old=$private/manifests-before-etcd new=$scratch/manifests
shift 3
. ./images.sh
. ./swap.sh
trap 'bring_back; rm -rf "$scratch"' EXIT
bring_back
pid=$(kubelet_pid)

obtain() {
  for image; do ! has_image "$image" || return 0; done
  for image; do ! (pull_image "$image") || return 0; done
  fail "no image of etcd that is new enough can be pulled, such as $1"
}

obtain "$@"
keep_manifests "$old"
cp -aT "$manifests/." "$new"
set_etcd_image "$new/etcd.yaml" "$image"
if ! cmp -s "$new/etcd.yaml" "$manifests/etcd.yaml"; then
  within 10 kubelet_is_steady || fail "the kubelet does not stay up, so etcd has been left running as it was"
  # shellcheck disable=SC2086 # one word a component
  restart "$new" etcd $components
fi
echo "waiting for the control plane to be healthy"
if ! comes is_healthy; then
  last_words 0
  # shellcheck disable=SC2086 # one word a component
  restart "$old" etcd $components
  comes is_healthy || fail "the control plane did not come up with $image, nor has the old etcd come back; its manifest is in $old"
  fail "the control plane did not come up with $image within ${seconds}s, so the old etcd is back"
fi
await_endpoint
