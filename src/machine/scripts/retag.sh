# retag RUN CRI_SOCKET SECONDS NODE API_SERVER CONTROLLER_MANAGER SCHEDULER: restarts those three from these manifests.
# With $may_go_back, the present ones come back unless these come up.
. ./lib.sh
. ./health.sh
work_in "$1"
make_work
make_scratch
socket=$2 seconds=$3 node=$4 old=$private/manifests-before-soak new=$scratch/manifests
shift 4
. ./images.sh
. ./swap.sh
trap 'bring_back; rm -rf "$scratch"' EXIT
bring_back

cp -aLT "$manifests/." "$new"
is_behind=
for name in $components; do
  [ -n "$1" ] || fail "$manifests/$name.yaml is missing"
  printf %s "$1" >"$new/$name.yaml"
  shift
  cmp -s "$new/$name.yaml" "$manifests/$name.yaml" || is_behind=yes
  pull_image "$(image_of "$new/$name.yaml")"
done
if [ -n "$is_behind" ]; then
  rm -rf "$old"
  keep_manifests "$old"
  pid=$(kubelet_pid)
  within 10 kubelet_is_steady || fail "the kubelet does not stay up, so the control plane has been left running as it was"
  # shellcheck disable=SC2086 # one word a component
  restart "$new" $components
fi
echo "waiting for the control plane to be healthy"
if ! comes is_healthy; then
  last_words 0
  if [ -z "${may_go_back:-}" ] || [ ! -d "$old" ]; then fail "the control plane did not come up within ${seconds}s"; fi
  # shellcheck disable=SC2086 # one word a component
  restart "$old" $components
  comes is_healthy || fail "the new control plane did not come up, nor has the old one come back; its manifests are in $old"
  fail "the new control plane did not come up within ${seconds}s, so the old one is back"
fi
await_endpoint
delete_stale_mirror_pods
