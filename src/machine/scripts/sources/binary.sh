# shellcheck shell=sh disable=SC2154 # see packages.sh
# The release's own binaries, each checked against its published SHA-256.

binary_url() {
  case $(uname -m) in x86_64) arch=amd64 ;; aarch64) arch=arm64 ;; *) arch=$(uname -m) ;; esac
  echo "${mirror:-https://dl.k8s.io}/release/v$version/bin/linux/$arch/$1"
}

binary_refresh() {
  mkdir -p "$store"
  for name in $(programs command -v); do
    curl -g --netrc-optional -fsSL -m 30 -o "$store/$name.sha256" "$(binary_url "$name").sha256" || fail "cannot fetch $(binary_url "$name").sha256"
    curl -g --netrc-optional -fsSIL -m 30 -o /dev/null "$(binary_url "$name")" || fail "cannot fetch $(binary_url "$name")"
  done
  programs command -v >"$store/wanted"
}

binary_matches() { [ -f "$store/$1" ] && [ "$(sha256sum <"$store/$1" | cut -c1-64)" = "$(cut -c1-64 "$store/$1.sha256")" ]; }

binary_fetch() {
  binary_matches "$1" && return
  run curl -g --netrc-optional -fsSL --retry 2 -o "$store/$1" "$(binary_url "$1")" || fail "cannot download $(binary_url "$1")"
  binary_matches "$1" || fail "$(binary_url "$1") does not match its checksum"
}

binary_download() { for name in $(programs command -v); do binary_fetch "$name"; done; }
binary_extract() { binary_fetch "$1" && cp "$store/$1" "$2"; }

binary_install() {
  for name in $(programs command -v); do
    binary_fetch "$name"
    file=$(command -v "$name" || echo "/usr/local/bin/$name")
    run install -D -m 755 "$store/$name" "$file.new"
    sync "$file.new"
    mv "$file.new" "$file"
  done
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
