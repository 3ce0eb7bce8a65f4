# shellcheck shell=bash
# keepalived and HAProxy run as static pods on the control planes, and the API stays up at their virtual IP.
# lab: 0 0
# load: 12
# needs: image keepalived
# needs: image haproxy

# It has two cores to itself: on a busy machine, one probe that times out exceeds the limit on downtime.
vip=10.99.0.200
put() { ssh "$1" sudo install -D -m "${3:-644}" /dev/stdin "$2"; }

# The timings, the priorities and the one retry are those of kubeadm's guide to high availability.
balance() {
  lab create "$1" 1.32.3 >/dev/null
  put "$1" /etc/keepalived/check_apiserver.sh 755 <<<$'#!/bin/sh\nexec curl -fks -m 2 -o /dev/null https://localhost:8443/healthz'
  printf '%s\n' 'vrrp_script api {' 'script /etc/keepalived/check_apiserver.sh' 'interval 3' 'weight -2' 'fall 10' 'rise 2' '}' \
    'vrrp_instance api {' "state $2" "priority $3" 'interface eth0' 'virtual_router_id 51' \
    'virtual_ipaddress {' "$vip" '}' 'track_script {' api '}' '}' | put "$1" /etc/keepalived/keepalived.conf
  printf '%s\n' global 'maxconn 2000' defaults 'mode tcp' 'option redispatch' 'retries 1' 'timeout connect 5s' 'timeout check 10s' \
    'timeout client 35s' 'timeout server 35s' 'listen api' 'bind *:8443' 'balance roundrobin' 'option httpchk' \
    'http-check connect ssl' 'http-check send meth GET uri /healthz' 'http-check expect status 200' \
    'default-server check verify none' 'server cp1 10.99.0.11:6443' 'server cp2 10.99.0.12:6443' 'server cp3 10.99.0.13:6443' |
    put "$1" /etc/haproxy/haproxy.cfg
  put "$1" /etc/kubernetes/manifests/keepalived.yaml <<'YAML'
---
{apiVersion: v1, kind: Pod, metadata: {name: keepalived, namespace: kube-system}, spec: {hostNetwork: true,
  containers: [{name: keepalived, image: "registry.k8s.io/keepalived:lab", args: [--dont-fork, --log-console, --vrrp],
    securityContext: {capabilities: {add: [NET_ADMIN, NET_BROADCAST, NET_RAW]}},
    volumeMounts: [{name: config, mountPath: /etc/keepalived/keepalived.conf}, {name: check, mountPath: /etc/keepalived/check_apiserver.sh}]}],
  volumes: [{name: config, hostPath: {path: /etc/keepalived/keepalived.conf}}, {name: check, hostPath: {path: /etc/keepalived/check_apiserver.sh}}]}}
YAML
  put "$1" /etc/kubernetes/manifests/haproxy.yaml <<'YAML'
---
{apiVersion: v1, kind: Pod, metadata: {name: haproxy, namespace: kube-system}, spec: {hostNetwork: true,
  containers: [{name: haproxy, image: "registry.k8s.io/haproxy:lab", args: [-W, -db, -f, /haproxy.cfg],
    livenessProbe: {failureThreshold: 8, httpGet: {host: localhost, port: 8443, path: /healthz, scheme: HTTPS}},
    volumeMounts: [{name: config, mountPath: /haproxy.cfg, readOnly: true}]}],
  volumes: [{name: config, hostPath: {path: /etc/haproxy/haproxy.cfg, type: FileOrCreate}}]}}
YAML
}
balance cp1 MASTER 101
balance cp2 BACKUP 100
balance cp3 BACKUP 100
sed "s/api.lab:6443/$vip:8443/" "$LAB_SRC/files/kubeadm.yaml" >kubeadm.yaml
LAB_KUBEADM_CONFIG=kubeadm.yaml lab form 3 2 >/dev/null

holders() { for node in cp1 cp2 cp3; do on "$node" "ip -o address | grep -qF ' $vip/' && hostname || true"; done; }
is_back_on_cp1() { [[ $(holders) == cp1 ]]; }

# upgrade_to VERSION STRATEGY
upgrade_to() {
  within 60 is_back_on_cp1
  plan <<<"{version: $1, strategy: $2, controlPlane: [cp1, cp2, cp3], workers: [w1, w2]," && echo '}' >>plan.yaml
  judged "$1" -- apply
  api_was_down_at_most 3
  kubectl -n kube-system wait --for condition=Ready pod/{keepalived,haproxy}-cp{1,2,3}
}
upgrade_to 1.33.4 replace
upgrade_to 1.34.3 in-place
within 60 is_back_on_cp1
nodes_are_clean
