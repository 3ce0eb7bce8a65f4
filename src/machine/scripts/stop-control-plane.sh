# shellcheck shell=sh
# stop-control-plane RUN: stops every static pod but etcd, gracefully, by taking its manifest away.
. ./lib.sh
work_in "$1"
make_work
stopped=$private/stopped
mkdir -p "$stopped"

# The host's own processes by that name, and not those of a cluster that runs in pods.
pids_of() {
  grep -lsx "$1" /proc/[0-9]*/comm | cut -d/ -f3 | while read -r pid; do
    [ "$(readlink "/proc/$pid/ns/net")" != "$(readlink /proc/self/ns/net)" ] || echo "$pid"
  done
}
has_ended() { [ -z "$(pids_of "$1")" ]; }
signal() { for pid in $(pids_of "$2"); do kill "-$1" "$pid" 2>/dev/null || true; done; }
port_is_closed() { ! grep -qsE "^ *[0-9]+: [0-9A-F]+:$port [0-9A-F:]+ 0A" /proc/net/tcp /proc/net/tcp6; }

# ask_to_stop PROCESS: the kubelet does this, if there is one. A second SIGTERM would be a kill.
ask_to_stop() { systemctl --quiet is-active kubelet || signal TERM "$1"; }
end() { within "$2" has_ended "$1" || { signal KILL "$1" && within 100 has_ended "$1"; } || fail "$1 does not stop"; }

# These go first, while they can still hand on their leases and any virtual IP.
for file in "$manifests"/*; do
  case ${file##*/} in etcd.yaml | kube-apiserver.yaml) ;; *) [ ! -e "$file" ] || mv "$file" "$stopped/" ;; esac
done
for process in kube-controller kube-scheduler; do ask_to_stop "$process"; done
for process in kube-controller kube-scheduler kube-vip keepalived; do
  case $process in kube-controller | kube-scheduler) end "$process" 300 ;; *) ! grep -qs "$process" "$stopped"/* || within 100 has_ended "$process" || true ;; esac
done

[ ! -f "$manifests/kube-apiserver.yaml" ] || mv "$manifests/kube-apiserver.yaml" "$stopped/"
port=$(manifests=$stopped flag_of kube-apiserver secure-port 2>/dev/null)
port=$(printf %04X "${port:-6443}")
ask_to_stop kube-apiserver
within 600 port_is_closed || true
# Once its port is closed, it only holds on to watches, for up to a minute.
end kube-apiserver 15
