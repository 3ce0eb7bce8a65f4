# rehearse CRI_SOCKET CERTIFICATES_DIR SECONDS POD SCRIPT IMAGE...: takes a snapshot, and runs SCRIPT with no network
# but its own loopback, for at most so long and in at most $megabytes. If kupgrade is killed, this still ends, and leaves nothing.
. ./lib.sh
. ./rehearsal-lib.sh
socket=$1 certificates=$2 seconds=$3 pod_manifest=$4 script=$5 scratch=$rehearsal
shift 5
. ./etcd-lib.sh
. ./images.sh
. ./image-pod.sh
. ./sources/binary.sh

end_rehearsal
trap remove_copy EXIT
trap 'exit 1' HUP INT PIPE TERM
mkdir -p "${scratch%/*}"
umask 077
mkdir "$scratch"
exec 7<"$scratch"
flock 7
read -r own_pid _ </proc/self/stat
echo "$own_pid" >"$scratch/script.pid"

take_snapshot "$scratch/etcd.db" &
pull_images "$@"
wait "$!"
# shellcheck disable=SC2046 # one word a container
start_image_pod "$pod_manifest" 60 $(printf '%s\n' "$pod_manifest" | grep -o '@POD@/[a-z-]*' | cut -d/ -f2)

printf '%s\n' "$script" >"$scratch/script"
systemctl reset-failed kupgrade-rehearsal.scope 2>/dev/null || true
trace systemd-run --scope --unit kupgrade-rehearsal unshare --net sh
# The real control plane comes first, for the processor, for the disk and when memory runs out.
# shellcheck disable=SC2046 # an older systemd has no such setting, and lets the rest go on anyway
systemd-run --quiet --collect --scope --unit kupgrade-rehearsal --slice=-.slice -p "MemoryMax=${megabytes:-2048}M" -p CPUWeight=20 -p IOWeight=20 \
  $(! systemctl show -p OOMPolicy init.scope | grep -q . || echo -pOOMPolicy=continue) \
  timeout -s KILL "$seconds" unshare --net sh "$scratch/script" 7<&- || fail "the copy did not end well within ${seconds}s"
