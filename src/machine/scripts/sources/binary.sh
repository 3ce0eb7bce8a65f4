# shellcheck disable=SC2154 # see packages.sh
# The release's own binaries, each checked against its published SHA-256.

binary_url() {
  case $(uname -m) in x86_64) arch=amd64 ;; aarch64) arch=arm64 ;; *) arch=$(uname -m) ;; esac
  echo "${mirror:-https://dl.k8s.io}/release/v$version/bin/linux/$arch/$1"
}

binary_offered() {
  url=${mirror:-https://dl.k8s.io}/release/stable-$series.txt
  stable=$(fetch -m 15 "$url") || fail "cannot fetch $url"
  echo "${stable#v}" | tr -d '\r'
}

binary_refresh() {
  mkdir -p "$store"
  for name in $(component_names command -v); do
    fetch -m 30 -o "$store/$name.sha256" "$(binary_url "$name").sha256" || fail "cannot fetch $(binary_url "$name").sha256"
    fetch -I -m 30 -o /dev/null "$(binary_url "$name")" || fail "cannot fetch $(binary_url "$name")"
  done
}

binary_matches() { [ -f "$store/$1" ] && [ "$(sha256sum <"$store/$1" | cut -c1-64)" = "$(cut -c1-64 "$store/$1.sha256")" ]; }

binary_fetch() {
  binary_matches "$1" && return
  run curl -g --netrc-optional -fsSL --retry 2 -o "$store/$1" "$(binary_url "$1")" || fail "cannot download $(binary_url "$1")"
  binary_matches "$1" || fail "$(binary_url "$1") does not match its checksum"
}

binary_download() { for name in $(component_names command -v); do binary_fetch "$name"; done; }
binary_extract() { binary_fetch "$1" && cp "$store/$1" "$2"; }

binary_install() {
  for name in $(component_names command -v); do
    binary_fetch "$name"
    if command -v "$name" >/dev/null; then
      for copy in $(copies_of "$name"); do replace_copy "$name" "$store/$name" "$copy"; done
    else
      put_copy "$store/$name" "$(bin_directory)/$name"
    fi
  done
  takes_kubelet || return 0
  systemctl cat kubelet >/dev/null 2>&1 || cat >/etc/systemd/system/kubelet.service <<UNIT
[Unit]
Description=The Kubernetes node agent
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=$(command -v kubelet) --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \$KUBELET_KUBEADM_ARGS \$KUBELET_EXTRA_ARGS
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
UNIT
}

# The rest serves every source: a machine may have more copies of a component than the source installs.

is_binary() { [ -f "$1" ] && [ -x "$1" ] && case $(head -c 4 "$1") in ?ELF) ;; *) false ;; esac }

# is_target NAME FILE
is_target() {
  case $1 in kubelet) "$2" --version ;; kubeadm) "$2" version -o short ;; *) "$2" version --client ;; esac 2>/dev/null |
    grep -qE "(^| )v$version\$"
}

# is_writable DIRECTORY: or could be made.
is_writable() { if [ -e "${1:-/}" ]; then [ -w "${1:-/}" ]; else is_writable "${1%/*}"; fi; }

bin_directory() {
  for directory in /usr/local/bin /opt/bin; do ! is_writable "$directory" || { echo "$directory" && return; }; done
  return 1
}

# The kubelet that systemd starts, which may not be there yet. Behind a script, it is the one that runs.
unit_kubelet() {
  unit=$(systemctl show -p ExecStart,MainPID kubelet 2>/dev/null) || return 0
  path=$(echo "$unit" | sed -n 's/^ExecStart={ path=\([^ ]*\) .*/\1/p')
  case $path in /*/kubelet) if [ ! -e "$path" ] || is_binary "$path"; then echo "$path" && return; fi ;; esac
  for path in $(echo "$unit" | grep -oE "( |path=|argv..=)/[^ ;\"']*" | sed 's#^[^/]*##') \
    $(readlink "/proc/$(echo "$unit" | sed -n 's/^MainPID=//p')/exe" | sed 's/ (deleted)$//'); do
    case ${path##*/} in kubelet*) ! is_binary "$path" || { echo "$path" && return; } ;; esac
  done
}

# copies_of NAME: the files to replace, so that PATH and the unit give the target's. A script is not one of
# them, though what it names is. Nor is a link to another of them, or to another program, such as snap.
copies_of() {
  found=$({ printf %s "$PATH" | awk -v RS=: -v name="$1" '/^\// && !seen[$0]++ { print $0 "/" name }' && { [ "$1" != kubelet ] || unit_kubelet; }; } |
    while read -r path; do
      [ -f "$path" ] || continue
      if is_binary "$path"; then echo "$path"; else grep -v '^ *#' "$path" | tr -s " \t\"'=" '\n' | grep -x "/.*/$1" || true; fi
    done | while read -r path; do echo "$(readlink -m "${path%/*}/")/${path##*/}"; done | awk '!seen[$0]++')
  for path in $found; do
    is_binary "$path" || continue
    real=$(readlink -f "$path")
    case ${real##*/} in "$1"*) ;; *) continue ;; esac
    if echo "$found" | grep -qxF "$real" || [ ! -w "${path%/*}" ]; then echo "$real"; else echo "$path"; fi
  done | awk '!seen[$0]++'
}

# put_copy FROM TO
put_copy() {
  [ "$source" != binary ] || trace install -D -m 755 "$1" "$2.new"
  install -D -m 755 "$1" "$2.new"
  commit "$2"
}

# replace_copy NAME FROM TO: on a read-only file system, the new one is mounted over the old at every boot.
replace_copy() {
  if [ -w "${3%/*}" ]; then
    put_copy "$2" "$3"
    return
  fi
  put_copy "$2" "$(bin_directory)/$1"
  mount_unit=$(systemd-escape --path --suffix mount "$3")
  cat >"/etc/systemd/system/$mount_unit" <<UNIT
[Unit]
Description=The $1 that kupgrade installed, over the read-only one
DefaultDependencies=no
After=local-fs.target systemd-sysext.service
Before=kubelet.service umount.target
Conflicts=umount.target
ConditionPathExists=$3

[Mount]
What=$(bin_directory)/$1
Where=$3
Type=none
Options=bind
LazyUnmount=yes

[Install]
WantedBy=multi-user.target kubelet.service
UNIT
  systemctl --quiet enable "$mount_unit"
  systemctl daemon-reload
  sync -f /etc/systemd/system
  systemctl restart "$mount_unit"
}

# The components that the source supplies.
supplied() {
  case $source in apt) component_names apt_has ;; dnf) component_names rpm -q ;; binary) component_names command -v ;; *) component_names false ;; esac
}
