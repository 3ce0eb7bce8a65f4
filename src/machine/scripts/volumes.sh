# kubeadm reset empties the kubelet's directory, and a volume still mounted there goes with it.

# The mounts there that hold data, deepest first. What the kubelet itself fills is not data.
data_mounts() {
  root=$(readlink -f /var/lib/kubelet)
  awk -v below="$root/" 'index($2, below) == 1 { print $2 }' /proc/self/mounts | sort -r | while read -r escaped; do
    path=$(printf '%b' "$(printf %s "$escaped" | sed 's/\\/\\0/g')")
    volume=$(printf %s "$path" | sed -nE 's#.*/(volume-subpaths|volumes/[^/]+)/([^/]+).*#\2#p')
    pod=${path%%/volume*}
    for kind in configmap secret projected downward-api empty-dir; do
      [ -z "$volume" ] || [ ! -d "$pod/volumes/kubernetes.io~$kind/$volume" ] || continue 2
    done
    printf '%s\n' "$path"
  done
}

released=/run/kupgrade-released

release_volumes() {
  [ -n "$(data_mounts)" ] || return 0
  : >"$released"
  busy=$(data_mounts | while read -r path; do trace umount "$path"; umount "$path" 2>/dev/null || true; done; data_mounts | head -n 1)
  [ -n "$busy" ] || return 0
  restore_volumes
  fail "a volume is in use and cannot be unmounted: $busy"
}

# A kubelet that starts mounts whatever its pods lack.
restore_volumes() {
  [ -e "$released" ] || return 0
  run systemctl restart kubelet
  rm "$released"
}
