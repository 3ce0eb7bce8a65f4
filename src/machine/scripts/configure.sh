# configure RUN SECONDS NODE [RESTARTS PATH TEXT...]: writes those files, and restarts the components in RESTARTS, and the
# kubelet if its configuration is among them. Unless they all come up, the old files come back. With no files, it only
# brings back those of its last attempt, if it still has them.
# $reissued names certificates in $directory, for kubeadm to make anew from $config. $socket is the runtime's.
. ./lib.sh
. ./health.sh
work_in "$1"
make_work
forget_environment
make_scratch
seconds=$2 node=$3 old=$private/before-configure new=$scratch/new kubelet_config=/var/lib/kubelet/config.yaml
shift 3
. ./swap.sh
. ./files.sh
. ./images.sh
. ./kubelet-lib.sh

is_up() {
  case $1 in
    etcd) ! port_is_closed "$(etcd_client_port)" ;;
    kube-apiserver) is_ready /readyz ;;
    kube-controller-manager) answers "$1" 10257 ;;
    kube-scheduler) answers "$1" 10259 ;;
  esac
}

# The kubelet gives each attempt a log of its own.
has_ended_twice() {
  [ "$(find /var/log/pods -path "*/kube-system_$1-*/$1/*.log" -size +0 -newer "$scratch/awaited" | wc -l)" -ge 2 ] &&
    has_ended "$(echo "$1" | cut -c1-15)"
}

has_settled() { is_up "$1" || has_ended_twice "$1"; }

# take TREE: sets $failure, unless all comes up.
take() {
  failure=
  put_files "$1"
  if [ -f "$1$kubelet_config" ]; then
    # A kubelet does not start on the state that it has saved under another policy, or other reservations.
    [ ! -e "$old.drained" ] || { systemctl stop kubelet && rm -f /var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state; }
    restart_kubelet
    kubelet_comes_up || { failure="kubelet: $(kubelet_last_words)" && return; }
  fi
  [ "$1" = "$new" ] || [ -e "$old.restarted" ] || return 0
  names=$(for name in etcd $components; do [ ! -f "$1$manifests/$name.yaml" ] || echo "$name"; done)
  [ -n "$names" ] || return 0
  # A pod that is taken from a kubelet before that has mounted its volumes again is left running for two minutes.
  [ ! -f "$1$kubelet_config" ] || sleep 3
  touch "$old.restarted"
  sync "$private"
  # shellcheck disable=SC2086 # one word a component
  restart "$1$manifests" $names
  # Each needs the one before it, and may well end while that is away.
  for awaited in $names; do
    echo "waiting for $awaited"
    touch "$scratch/awaited"
    if ! comes has_settled "$awaited" || ! is_up "$awaited"; then
      failure=$(last_words 0 | grep "^$awaited: " | tail -n 1 | grep . || echo "$awaited: it was not ready within ${seconds}s")
      return
    fi
  done
  await_endpoint
}

go_back() {
  take "$old"
  [ -z "$failure" ] || fail "${1:+$1; }the old files are back, and do not come up either: $failure"
  rm -rf "$old" "$old".*
}

trap 'bring_back; rm -rf "$scratch"' EXIT
bring_back
if [ $# = 0 ]; then
  [ ! -d "$old" ] || go_back ""
  exit 0
fi

# The answer to an attempt that has succeeded may have been lost.
id=$(printf '%s\n' "$@" "${config:-}" | sha256sum)
[ "$id" != "$(cat "$old.done" 2>/dev/null)" ] || exit 0
rm -rf "$old" "$old".*

mkdir -p "$new"
if [ -n "${reissued:-}" ]; then
  printf '%s\n' "${config:?}" >"$scratch/config.yaml"
  copy_certificates "$new" "${directory:?}"
  for name in $reissued; do
    rm -f "$new$directory/$name.crt" "$new$directory/$name.key"
    kubeadm_in "$new" "$directory" init phase certs "$(echo "$name" | tr / -)" --config "$scratch/config.yaml"
  done
  drop_unchanged "$new"
fi
mkdir -p "$new$manifests"
for name in $1; do cp -pL "$manifests/$name.yaml" "$new$manifests/"; done
shift
while [ $# != 0 ]; do
  mkdir -p "$new${1%/*}"
  printf '%s\n' "$2" >"$new$1"
  case $1 in "$manifests"/*) pull_image "$(image_of "$new$1")" ;; esac
  shift 2
done

pid=$(kubelet_pid)
[ -f "$new$kubelet_config" ] || within 10 kubelet_is_steady || fail "the kubelet does not stay up, so the node has been left as it was"
mkdir "$old.new"
files_in "$new" | while IFS= read -r file; do [ ! -e "$file" ] || cp -pL --parents "$file" "$old.new"; done
[ -z "${is_drained:-}" ] || touch "$old.drained"
sync -f "$old.new"
mv "$old.new" "$old"

take "$new"
if [ -n "$failure" ]; then
  cause=$failure
  go_back "$cause"
  echo "$node has its old files again, and runs as it did"
  fail "$cause"
fi
echo "$id" >"$old.done"
[ -z "${names:-}" ] || by_hash=yes delete_stale_mirror_pods
