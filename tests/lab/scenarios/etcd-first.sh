# shellcheck shell=bash
# Three members move to a newer 3.5 before 3.6, one at a time.
# lab: 3 0 1.33.4
# versions: 1.34.3
# shellcheck source=../lib/path.sh
. "$LAB_SRC/lib/path.sh"

# runs NODE: what its member says of itself.
runs() {
  on "$1" 'cd /etc/kubernetes/pki/etcd; curl -sS --noproxy "*" --cacert ca.crt --cert peer.crt --key peer.key https://127.0.0.1:2379/version' | jq -r .etcdserver
}
plan <<'YAML'
version: 1.34
strategy: in-place
controlPlane: [cp1, cp2, cp3]
YAML

step "a member that is left out stops it"
exits 3 apply --dry-run --skip cp3
says 'blocker\[etcd-version\]'

story() {
  start_apply
  reaches 'cluster +advance'
  kill_apply
  step "every member runs the newer binary before the cluster moves"
  newer=$(grep -om1 'to 3\.5\.[0-9]*, member by member' background.log | tr -cd '0-9.')
  same "the members' versions" "$newer $newer $newer" "$(for node in cp1 cp2 cp3; do runs "$node"; done | xargs)"
  ((${newer##*.} >= 26))
  exits 0 apply
}
judged 1.34.3 -- story
api_was_down_at_most 3
same "the pauses for a load balancer: for etcd, the components and the kubelet, on each node" 9 "$(pauses)"
no_etcd_pin cp1 cp2 cp3
