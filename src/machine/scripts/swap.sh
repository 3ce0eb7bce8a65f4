# Restarts a control plane's components from other manifests.
. ./static-pods.sh

# Nothing else would start the control plane again.
kubelet_is_steady() {
  earlier=${pid:-} pid=$(kubelet_pid)
  if [ "$pid" = 0 ] || [ "$pid" != "$earlier" ]; then sleep 2 && false; fi
}

# are_forgotten NAME...: whether the kubelet has done with those static pods, whose UIDs have no dashes.
are_forgotten() {
  for pod in /var/lib/kubelet/pods/*; do
    case ${pod##*/} in *-*) continue ;; esac
    for name; do [ ! -d "$pod/containers/$name" ] || return 1; done
  done
}

# restart DIRECTORY NAME...: stops those components, and starts them from the manifests there.
restart() {
  directory=$1
  shift
  stop_controllers
  stop_api_server
  [ "$1" != etcd ] || stop_etcd
  # The kubelet puts a pod off for 10 to 15 s if it still knows another by that name.
  ! systemctl --quiet is-active kubelet || within 50 are_forgotten "$@" || true
  for name; do
    # The kubelet passes over a name that begins with a dot.
    cp -p "$directory/$name.yaml" "$manifests/.kupgrade"
    sync "$manifests/.kupgrade"
    run mv "$manifests/.kupgrade" "$manifests/$name.yaml"
  done
  bring_back
}
