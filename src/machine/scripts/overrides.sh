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
  [ -n "$1" ] && [ -f "$conf" ] && [ "$(sed -n 's/^ *server: *"\{0,1\}\([^"]*\).*/\1/p' "$conf")" != "$1" ] || return 0
  (umask 077 && server=$1 awk '/^ *server:/ { sub(/server:.*/, ""); $0 = $0 "server: " ENVIRON["server"] } 1' "$conf" >"$conf.kupgrade")
  sync "$conf.kupgrade"
  mv "$conf.kupgrade" "$conf"
  run systemctl restart kubelet
}
