# shellcheck disable=SC2154 # the caller sets $scratch and $seconds
# Restarts the kubelet under its running pods.

restart_kubelet() {
  touch "$scratch/restarted"
  systemctl reset-failed kubelet || true
  run systemctl restart kubelet || true
  started=$(kubelet_pid)
}

kubelet_lives() { [ "$started" != 0 ] && [ "$(kubelet_pid)" = "$started" ]; }

# The last that a kubelet can fail at is its container manager, and the last that that starts is this socket.
kubelet_has_settled() {
  ! kubelet_lives || [ -n "$(find /var/lib/kubelet/device-plugins/kubelet.sock -newer "$scratch/restarted" 2>/dev/null)" ]
}

kubelet_comes_up() { passes "$seconds" kubelet_has_settled && kubelet_lives; }

kubelet_last_words() {
  journalctl -u kubelet --since "@$(stat -c %.6Y "$scratch/restarted")" -o cat --no-pager |
    grep -aE '^[EF][0-9]{4} |^(panic|Error|error): ' | tail -n 1 | sed 's/^[EF][0-9]\{4\} [^]]*] //' | cut -c1-600
}
