# shellcheck shell=bash
# A cluster that is formed once, and kept as its machines' disks for any number of labs to start from.

# saved_up CONTROL_PLANES WORKERS [VERSION]
saved_up() {
  local saved
  saved=$CACHE/saved/$1-$2-${3:-default}${LAB_KUBEADM_CONFIG:+-$(sha256sum <"$LAB_KUBEADM_CONFIG" | cut -c1-12)}-$(saved_recipe)
  mkdir -p "$CACHE/saved"
  {
    flock 7
    [[ -d $saved ]] || form_and_save "$saved" "$@" 7>&-
  } 7>"$saved.lock"
  hub_up
  cp "$saved"/ssh/{id_ed25519,id_ed25519.pub,known_hosts} "$RUN/ssh/"
  cp "$saved/admin.conf" "$RUN/"
  in_hub "$LAB_SRC/lab" _restore "$saved"
}

# Certificates have dates, so a saved cluster is used only on the day on which it was formed.
saved_recipe() {
  { date +%F && cat "$LAB_SRC"/{lib/{hub,machine,cluster,saved}.sh,files/*}; } | sha256sum | cut -c1-12
}

form_and_save() {
  local dir
  hub_up
  in_hub "$LAB_SRC/lab" _cluster "${@:2}" >/dev/null
  stop_machines
  rm -rf "$1.new"
  # A newer one may be in use by another checkout, or by a run that began before midnight.
  find "$CACHE/saved" -mindepth 1 -maxdepth 1 -mmin +180 ! -name "*-${1##*-}*" -exec rm -rf {} +
  for dir in "$RUN"/machines/*; do
    mkdir -p "$1.new/machines/${dir##*/}"
    mv "$dir"/{upper,containerd,kubelet} "$1.new/machines/${dir##*/}/"
  done
  mv "$RUN"/{ssh,admin.conf} "$1.new/"
  hub_down
  # Each machine has a gigabyte of the same programs, packages and images.
  hardlink --quiet --ignore-time --minimum-size 1M --exclude '\.db$|/etcd/' "$1.new"
  mv "$1.new" "$1"
}

saved_restore() {
  local disk pids=() since
  say "starting from a saved cluster"
  since=$(date -u +%FT%TZ)
  for disk in "$1"/machines/*; do
    restore_machine "$disk" &
    pids+=($!)
  done
  wait_all "${pids[@]}"
  retry 180 runs_anew "$since"
  kubectl get nodes -o wide
}

restore_machine() {
  local name=${1##*/} dir=$RUN/machines/${1##*/}
  mkdir -p "$dir"
  cp -a "$1"/{upper,kubelet} "$dir/"
  # Of containerd's files, only the databases are ever written to again.
  cp -al "$1/containerd" "$dir/"
  (cd "$1" && find containerd -maxdepth 2 -name '*.db' -exec cp -a --parents --remove-destination -t "$dir" {} +)
  mount_disk "$name"
  write_runc_config "$name" >"$dir/config.json"
  machine_start "$name"
}

# runs_anew SINCE: until the kubelets and the controllers have looked, the API shows the cluster as it was saved.
runs_anew() {
  kubectl --request-timeout 3s get pods,leases,endpointslices -A -o json | jq -e --arg since "$1" '.items
    | map(select(.kind == "Pod")) as $pods
    | all($pods[].status.containerStatuses[]; .ready and .state.running.startedAt >= $since)
    and all($pods[].status.conditions[]; .status == "True")
    and all(.[] | select(.kind == "Lease" and (.metadata.name | startswith("kube-"))); .spec.acquireTime >= $since)
    and all(.[] | select(.kind == "EndpointSlice").endpoints[]?; .conditions.ready)
    and ([.[] | select(.kind == "EndpointSlice").endpoints[]? | select(.targetRef).addresses[0]] - [$pods[].status.podIP] == [])' ||
    { sleep 1 && false; }
}
