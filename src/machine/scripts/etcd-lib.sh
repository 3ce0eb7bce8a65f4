# shellcheck disable=SC2034,SC2154 # the caller sets $certificates, and uses $own_url
# etcd's JSON gateway. kubeadm puts no etcdctl on a machine.

[ -f "$manifests/etcd.yaml" ] || fail "this machine runs no etcd"
own_url=$(flag_of etcd advertise-client-urls | cut -d, -f1)

# With $marked, the call is one for the log.
etcd() {
  ${marked:+run} curl -gsS --noproxy '*' --cacert "$certificates/etcd/ca.crt" \
    --cert "$certificates/etcd/healthcheck-client.crt" --key "$certificates/etcd/healthcheck-client.key" "$@"
}

take_snapshot() {
  etcd -d '{}' "$own_url/v3/maintenance/snapshot" | grep -o '"blob": *"[^"]*' | cut -d'"' -f4 | base64 -d >"$1"
  is_whole_snapshot "$1" || fail "etcd's snapshot is incomplete"
}
