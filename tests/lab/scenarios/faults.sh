# shellcheck shell=bash
# A cut link and a power cut in a join, a token that is gone, and a load balancer that is away.
# lab: 3 2

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML

is_joining() { on "$1" 'pgrep -f "[k]ubeadm join"'; }
load_balancer() {
  python3 -c 'import socket, sys
with socket.socket(socket.AF_UNIX) as s: s.connect(sys.argv[1]); s.sendall(sys.argv[2].encode() + b"\n"); s.recv(99)' \
    "$LAB_DIR/$LAB_NAME/haproxy.sock" "$1"
}

story() {
  start_apply
  reaches 'cp1 +join'
  within 30 is_joining cp1
  fault "cp1's link is cut for 30 s"
  lab cut cp1
  sleep 30
  lab mend cp1

  goes_on_to 'cp2 +join'
  within 60 on cp2 'test -e /etc/kubernetes/manifests/etcd.yaml && pgrep -f "[k]ubeadm join"'
  fault "cp2 loses power, once etcd has heard of it"
  lab stop cp2
  lab start cp2
  goes_on_to 'cp2 +join +clearing a failed join'

  goes_on_to 'cp3 +join'
  within 30 is_joining cp3
  fault "killed; the token and kubeadm-certs go before the resume"
  on cp3 'pkill -STOP -f "[k]ubeadm join"'
  kill_apply
  kubectl -n kube-system delete secret -l kupgrade/run | grep bootstrap-token
  on cp3 'pkill -CONT -f "[k]ubeadm join"'
  kubectl -n kube-system delete secret kubeadm-certs --ignore-not-found
  rerun
  goes_on_to 'cp3 +join +clearing a failed join'

  goes_on_to 'w1 +reset'
  fault "the load balancer is away for 20 s"
  for node in cp{1..3}; do load_balancer "set server api/$node state maint; shutdown sessions server api/$node"; done
  exits 1 kubectl get nodes --request-timeout 2s
  sleep 20
  for node in cp{1..3}; do load_balancer "set server api/$node state ready"; done

  goes_on_to '^ok: upgraded'
  ends 0
}
judged 1.33.4 -- story
nothing_is_left
nodes_are_clean
