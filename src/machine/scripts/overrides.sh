# shellcheck disable=SC2154 # the caller has called work_in
# What keeps hand edits through a kubeadm command.

patches=$private/patches

# write_patches DIRECTORY LINES: the plan's patches, then kupgrade's. Each line is `TARGET MERGE_PATCH`.
write_patches() {
  make_work
  rm -rf "$patches"
  mkdir "$patches"
  [ -z "$1" ] || cp -RL "$1/." "$patches" || fail "the plan's directory of patches, $1, cannot be read on this machine"
  printf '%s\n' "$2" | while read -r target patch; do
    # kubeadm applies them in the order of their names.
    [ -z "$target" ] || printf '%s\n' "$patch" >"$patches/$target~edits+merge.json"
  done
}

# keep_kubelet_server URL: kubeadm writes an address of its own choice.
keep_kubelet_server() {
  conf=/etc/kubernetes/kubelet.conf
  [ -n "$1" ] && [ -f "$conf" ] && [ "$(server_in "$conf")" != "$1" ] || return 0
  set_server "$conf" "$1"
  run systemctl restart kubelet
}
