# restore RUN SECONDS [POD DIRECTORIES ARGUMENT...]: puts the prepared files back and restarts the kubelet. With a POD
# that has etcd's tools, it restores the snapshot with those arguments. DIRECTORIES has a line for etcd's data, and
# another for a write-ahead log that is elsewhere. With $loses_super_admin, the old version has no group for today's admin.conf.
. ./lib.sh
work_in "$1"
seconds=$2 scratch=$private/restoring
shift 2
. ./restore-lib.sh
. ./image-pod.sh
. ./sources/binary.sh

# Certificates that the machine still has are good for longer than the backup's. What is no configuration may be someone's data.
is_replaced() {
  case $1 in
    /etc/kubernetes/admin.conf) [ -n "${loses_super_admin:-}" ] ;;
    # Only the keys of that time read the snapshot.
    "${encryption:-}") ;;
    *.crt | *.key | *.pem | *.pub | /etc/kubernetes/*.conf) false ;;
    /etc/kubernetes/* | /var/lib/kubelet/config.yaml | /var/lib/kubelet/instance-config.yaml | "$flags_file" | "$config_file") ;;
    /etc/default/kubelet | /etc/sysconfig/kubelet | /etc/systemd/system/kubelet.service*) ;;
    *) false ;;
  esac
}

# A kubeconfig keeps its credentials, but a later kubeadm may have pointed it elsewhere.
put_server_back() {
  server=$(server_in "$prepared$1")
  [ -n "$server" ] && [ "$server" != "$(server_in "$1")" ] || return 0
  keep_aside "$1"
  echo "restoring the server in $1"
  set_server "$1" "$server"
}

put_back() {
  case $1 in "$manifests"/etcd.yaml | "$manifests"/kube-apiserver.yaml | "$manifests"/kube-controller-manager.yaml | "$manifests"/kube-scheduler.yaml) return ;; esac
  if [ -e "$1" ]; then
    if [ -L "$prepared$1" ] || cmp -s "$prepared$1" "$1"; then return; fi
    if ! is_replaced "$1"; then
      case $1 in /etc/kubernetes/*.conf) put_server_back "$1" ;; esac
      return 0
    fi
    keep_aside "$1"
  fi
  echo "restoring $1"
  mkdir -p "${1%/*}"
  cp -a --remove-destination "$prepared$1" "${1%/*}/.kupgrade"
  mv "${1%/*}/.kupgrade" "$1"
}

config_file=$(cat "$private/kubelet-config-file")
run systemctl stop kubelet
find "$prepared" ! -type d -printf '/%P\n' | while IFS= read -r path; do put_back "$path"; done
# A node that a run has reset has more there than its archive has.
for kept in /var/lib/kupgrade/[0-9]*/private/kept.tar; do [ ! -f "$kept" ] || run tar -xpf "$kept" --skip-old-files; done
[ $# = 0 ] || component_manifests "$manifests" | xargs -rd '\n' rm
instance=/var/lib/kubelet/instance-config.yaml
if [ -f "$prepared$flags_file" ] && [ ! -f "$prepared$instance" ]; then keep_aside "$instance" && rm -f "$instance"; fi
[ -f /etc/kubernetes/kubelet.conf ] || fail "this machine has been reset, and the backup has none of its files"
rm -f /etc/kubernetes/bootstrap-kubelet.conf
forget_kubelet_state
sync
run systemctl daemon-reload
run systemctl start kubelet
if [ $# = 0 ]; then
  rm "$aside_file"
  exit 0
fi

pod_manifest=$1 data=$(printf '%s\n' "$2" | sed -n 1p) log=$(printf '%s\n' "$2" | sed -n 2p)
shift 2
trap 'stop_image_pod; rm -rf "$scratch"' EXIT
stop_image_pod
rm -rf "$scratch"
mkdir "$scratch"
ln "$private/etcd.db" "$scratch/etcd.db"
start_image_pod "$pod_manifest" "$seconds" etcd
restore_snapshot "$@"

for replaced in "$data/member" ${log:+"$log"}; do keep_aside "$replaced"; done
run rm -rf --one-file-system "$data/member"
(umask 077 && mkdir -p "$data" ${log:+"$log"})
if [ -n "$log" ]; then
  find "$log/" -maxdepth 1 \( -name '*.wal' -o -name '*.tmp' \) -delete
  mv "$scratch/etcd/member/wal"/* "$log/"
  rmdir "$scratch/etcd/member/wal"
fi
run mv "$scratch/etcd/member" "$data/member"
# etcd may run as a user of its own.
for directory in "$data" ${log:+"$log"}; do chown -R --reference "$directory" "$directory/"; done
sync
