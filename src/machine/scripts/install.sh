# install VERSION SOURCE MIRROR SWITCH RUN: installs the staged packages.
. ./lib.sh
version=$1 source=$2 mirror=$3 switch=$4
work_in "$5"
store=$work/packages
timeout 120 systemctl is-system-running --wait >/dev/null || true
socket=$(kubelet_arguments | cat - /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/instance-config.yaml /var/lib/kubelet/config.yaml 2>/dev/null |
  sed -nE 's#.*(container-runtime-endpoint=|containerRuntimeEndpoint: *"?)((unix://)?/[^" ]*).*#\2#p' | head -n 1)
. ./packages.sh
. ./images.sh
. ./sandbox-image.sh

edits=$private/package-edits

# After a try that was cut short the packages' own files may be in place. Those have the date of their build.
save_edits() {
  make_work
  mkdir -p "$edits/files"
  {
    cat "$edits/list" 2>/dev/null || true
    edited_files | while read -r file; do
      [ ! -f "$edits/list" ] || [ -n "$(find "$file" -newer "$edits/list" 2>/dev/null)" ] || continue
      [ ! -e "$file" ] || cp -a --parents --remove-destination "$file" "$edits/files"
      echo "$file"
    done
  } >"$edits/list.new"
  [ ! -s "$edits/list.new" ] || sync -f "$edits"
  mv "$edits/list.new" "$edits/list"
  sync "$edits"
}

restore_edits() {
  while read -r file; do
    if [ ! -e "$edits/files$file" ] && [ ! -L "$edits/files$file" ]; then
      rm -f "$file"
    elif ! cmp -s "$edits/files$file" "$file"; then
      mkdir -p "${file%/*}"
      cp -a --remove-destination "$edits/files$file" "$file.kupgrade"
      mv "$file.kupgrade" "$file"
      ! cmp -s "$file" "$file.rpmsave" || rm "$file.rpmsave"
    fi
    [ ! -e "${file%/*}" ] || sync -f "${file%/*}"
  done <"$edits/list"
}

replace_old_copies() {
  for wanted_name in $(supplied); do
    for copy in $(copies_of "$wanted_name"); do
      ! is_target "$wanted_name" "$copy" || continue
      echo "replacing $copy"
      extract "$wanted_name" "$store/$wanted_name.copy"
      is_binary "$store/$wanted_name.copy" || fail "there is no $wanted_name $version to replace $copy with"
      replace_copy "$wanted_name" "$store/$wanted_name.copy" "$copy"
    done
  done
}

# A new machine may come with a unit that names a kubelet which is not there.
supply_unit() {
  started=$(unit_kubelet)
  [ -n "$started" ] && [ ! -e "$started" ] || return 0
  if is_writable "${started%/*}"; then
    mkdir -p "${started%/*}"
    ln -sf "$(command -v kubelet)" "$started"
  else
    start=$(systemctl cat kubelet | sed '/^ *[#;]/d' | sed ':a; /\\$/ { N; s/\\\n/ /; ba }' | grep '^ *ExecStart *=' | tail -n 1)
    mkdir -p /etc/systemd/system/kubelet.service.d
    printf '%s\n' '[Service]' ExecStart= "${start%%"$started"*}$(command -v kubelet)${start#*"$started"}" >/etc/systemd/system/kubelet.service.d/zz-kupgrade.conf
    systemctl daemon-reload
  fi
}

save_edits
trap restore_edits EXIT
"${source}_install"
trap - EXIT
restore_edits
rm "$edits/list"
rm -r "$edits"

! takes_kubelet || run systemctl daemon-reload
replace_old_copies
hash -r
for name in $(component_names false); do is_target "$name" "$name" || fail "$(command -v "$name") is not version $version after installing it"; done
takes_kubelet || exit 0

supply_unit
started=$(unit_kubelet)
[ -z "$started" ] || is_target kubelet "$started" || fail "kubelet.service starts $started, which is not version $version after installing it"
systemctl --quiet is-enabled kubelet || run systemctl enable kubelet

if [ "${is_drained:-}" = yes ] && [ -n "${pause_config:-}" ]; then
  make_scratch
  update_sandbox_image "$pause_config"
  # A kubelet may kill pods while its runtime restarts, etcd under a serving API server. So restart.sh does that, with both stopped.
  if [ -f "$manifests/kube-apiserver.yaml" ] && systemctl --quiet is-active kubelet; then exit 0; fi
  load_sandbox_image || fail "$runtime_failure"
fi
