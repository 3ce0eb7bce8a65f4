# shellcheck disable=SC2154 # the caller has called work_in
# Stops a control plane's components gracefully, by taking their manifests away, and starts them again.

stopped=$private/stopped

# A script whose kupgrade has been killed goes on, and must end before another undoes its work.
exec 8>/run/kupgrade-manifests
flock -w 200 8 || fail "another command is still moving the manifests"

has_ended() { [ -z "$(pids_of "$1")" ]; }
signal() { for pid in $(pids_of "$2"); do kill "-$1" "$pid" 2>/dev/null || true; done; }
port_is_closed() { ! grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A" /proc/net/tcp /proc/net/tcp6; }

# ask_to_stop PROCESS: the kubelet does this, if there is one. A second SIGTERM would be a kill.
ask_to_stop() { systemctl --quiet is-active kubelet || signal TERM "$1"; }
end() { within "$2" has_ended "$1" || { signal KILL "$1" && within 100 has_ended "$1"; } || fail "$1 does not stop"; }

set_aside() {
  mkdir -p "$stopped"
  for file; do
    [ -e "$file" ] || continue
    run cp -a "$file" "$stopped/"
    sync "$stopped/${file##*/}" "$stopped" 2>/dev/null || sync
    run rm -r "$file"
  done
}

# An API server takes connections for seconds before it can serve them, so it must not be back before a load balancer
# has noticed that it has gone. With the time to start, this covers HAProxy's default of three checks, 2 s apart.
begin_pause() {
  [ -n "${pauses:-}" ] || return 0
  echo "keeping the API server stopped for 4s, so that a load balancer notices"
  sleep 4 >/dev/null 2>&1 8>&- &
  pause=$!
}
await_pause() {
  [ -z "${pause:-}" ] || wait "$pause" || true
  pause=
}

# A manifest that has been written since is the newer one.
bring_back() {
  await_pause
  for file in "$stopped"/*; do [ ! -e "$file" ] || [ -e "$manifests/${file##*/}" ] || mv "$file" "$manifests/"; done
  rm -rf "$stopped"
}

# These go first, while they can still hand on their leases. `restart` may leave either running.
controllers="kube-controller-manager kube-scheduler"
stop_controllers() {
  for controller in $controllers; do set_aside "$manifests/$controller.yaml"; done
  for controller in $controllers; do ask_to_stop "${controller%-manager}"; done
  for controller in $controllers; do end "${controller%-manager}" 300; done
}

stop_api_server() {
  set_aside "$manifests/kube-apiserver.yaml"
  port=$(manifests=$stopped flag_of kube-apiserver secure-port 2>/dev/null)
  ask_to_stop kube-apiserver
  within 600 port_is_closed "${port:-6443}" || true
  begin_pause
  # Once its port is closed, other requests end within a second, and it holds on to watches for up to a minute.
  end kube-apiserver 10
}

# A kube-vip in a pod that holds, or stands by for, the control plane endpoint.
vip_pids() {
  for pid in $(pids_of kube-vip); do
    ! grep -qs kubepods "/proc/$pid/cgroup" ||
      ! grep -qszixE 'cp_enable=(true|t|1)|--controlplane(=true)?' "/proc/$pid/environ" "/proc/$pid/cmdline" || echo "$pid"
  done
}
has_vip_pod() { [ -n "$(vip_pids)" ]; }

# A DaemonSet's kube-vip gives up the address when it ends. The kubelet starts it again at once, when it
# could win the address back, and the second time after 10 s, when another has it. So nothing needs undoing.
end_vip_pods() {
  for wait in 1 40; do
    within "$wait" has_vip_pod || return 0
    # A container's first process ignores a signal until it has a handler.
    sleep 0.3
    for vip in $(vip_pids); do
      echo "asking kube-vip to hand on the virtual IP"
      kill "$vip" 2>/dev/null || true
      within 100 test ! -s "/proc/$vip/exe" || true
    done
  done
}

# await_end_of PROCESS: if a manifest that has been set aside names it.
await_end_of() { ! grep -qs "$1" "$stopped"/* || within 100 has_ended "$1" || true; }

stop_all_but_etcd() {
  # The address moves while the load balancer beside it still serves.
  for other in "$manifests"/*; do
    case " etcd $components " in *" $(basename "$other" .yaml) "*) continue ;; esac
    ! grep -qs keepalived "$other" || set_aside "$other"
  done
  await_end_of keepalived
  for other in "$manifests"/*; do
    case ${other##*/} in etcd.yaml | kube-apiserver.yaml) ;; *) set_aside "$other" ;; esac
  done
  stop_controllers
  # It needs the API server to hand on a virtual IP.
  await_end_of kube-vip
  # Not on the way to the kubelet of another $version: that knows of no DaemonSet until it reaches the address.
  [ -n "${version:-}" ] || end_vip_pods
  stop_api_server
}

etcd_client_port() { flag_of etcd advertise-client-urls | sed 's/,.*//; s/.*://'; }

stop_etcd() {
  etcd_urls=$(flag_of etcd advertise-client-urls 2>/dev/null)
  [ -n "$etcd_urls" ] || return 0
  etcd_port=$(etcd_client_port)
  set_aside "$manifests/etcd.yaml"
  # The machine may run another etcd.
  systemctl --quiet is-active kubelet || for pid in $(pids_of etcd); do
    ! grep -qsF -- "$etcd_urls" "/proc/$pid/cmdline" || kill "$pid"
  done
  within 600 port_is_closed "$etcd_port" || echo "etcd has not stopped yet"
}
