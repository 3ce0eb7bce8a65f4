# shellcheck disable=SC2154 # the caller sets $scratch and $seconds
# Whether this machine's control plane has come up.
. ./api-lib.sh

# answers COMPONENT PORT
answers() {
  address=$(flag_of "$1" bind-address) port=$(flag_of "$1" secure-port)
  case $address in *:*) address="[$address]" ;; esac
  curl -gfks -m 3 --noproxy '*' -o /dev/null "https://${address:-127.0.0.1}:${port:-$2}/healthz"
}
is_ready() { [ "$(api_get "$1" 2>/dev/null)" = 200 ]; }
is_healthy() { is_ready /readyz && answers kube-controller-manager 10257 && answers kube-scheduler 10259; }
comes() { passes "$seconds" "$@"; }

# A load balancer has yet to notice a sole API server.
await_endpoint() { comes is_ready "$(server_in /etc/kubernetes/admin.conf)/readyz" || true; }
