# shellcheck shell=bash
# A person steps in on control planes, on a replacement machine, and on a node that goes in place.
# lab: 3 2

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers:
  - { name: w1, replacement: { name: w3, host: w3 } }
  - { name: w2, strategy: in-place }
hooks:
  beforeDrain: 'while [ -e "hold-$KUPGRADE_NODE" ]; do sleep 0.2; done'
  maintain: { run: '[ ! -e /root/squat ] || systemd-run --unit squat systemd-socket-activate -l 10250 true', remote: true }
YAML

# kill_before_drain NODE: of the run in the background.
kill_before_drain() {
  reaches "$1 +before-drain|^error"
  kill_apply
  rm "hold-$1"
}
# What would differ if the machine were reset, or its etcd restarted.
etcd_on() { echo "$(field "$1" .metadata.uid) $(on "$1" 'pidof etcd')"; }

control_planes() {
  step "cp1's Node is deleted before its drain"
  start_apply
  kill_before_drain cp1
  kubectl delete node cp1

  step "cp2's join fails, and it is joined by hand"
  on cp2 'touch /root/squat'
  exits 1 apply
  says 'the Node cp1 had been deleted, and is created again'
  says 'error: cp2: join failed: .*Port-10250'
  local key etcd
  key=$(on cp1 'kubeadm init phase upload-certs --upload-certs --config /root/kubeadm.yaml' | tail -1)
  on cp2 'rm /root/squat; systemctl stop squat'
  join_by_hand cp2 --control-plane --certificate-key "$key"
  kubectl -n kube-system delete secret kubeadm-certs \
    "$(kubectl -n kube-system get secret kubeadm-certs -o 'jsonpath={.metadata.ownerReferences[0].name}')"
  etcd=$(etcd_on cp2)
  start_apply
  kill_before_drain cp3
  reaches 'cp2 is healthy at 1.33.4 already'
  same "cp2's Node, and its etcd" "$etcd" "$(etcd_on cp2)"

  step "cp3 is drained and reset by hand"
  kubectl drain cp3 --ignore-daemonsets
  on cp3 'kubeadm reset --force' >/dev/null
}

workers() {
  step "w3's join fails, it is joined by hand, and a database lands on it"
  on w3 'systemd-run --unit squat systemd-socket-activate -l 10250 true'
  exits 1 apply
  says 'cp3 has been reset'
  says 'error: w1: join failed: .*Port-10250'
  on w3 'systemctl stop squat'
  join_by_hand w3
  database w3
  local pods
  pods=$(pods_of db)
  start_apply
  kill_before_drain w2
  reaches 'w3 is healthy at 1.33.4 already'
  same "the database's pods" "$pods" "$(pods_of db)"
  kubectl -n shop delete deployment,pdb db --cascade=foreground

  step "w2 is upgraded in place by hand, and a database lands on it"
  on w2 'sed -i "s#/v1.32/#/v1.33/#" /etc/apt/sources.list.d/kubernetes.list; apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y --allow-change-held-packages {kubeadm,kubelet,kubectl}=1.33.4-1.1 </dev/null
    apt-mark hold kubeadm kubelet kubectl; systemctl daemon-reload; systemctl restart kubelet' >/dev/null
  database w2
  pods=$(pods_of db)
  exits 0 apply
  says 'w2 is healthy at 1.33.4 already'
  same "the database's pods" "$pods" "$(pods_of db)"
  kubectl -n shop delete deployment,pdb db --cascade=foreground
}

story() {
  control_planes
  workers
}

lab create w3 >/dev/null
touch hold-{cp1,cp3,w2}
judged 1.33.4 w1=w3 -- story
nothing_is_left
nodes_are_clean
