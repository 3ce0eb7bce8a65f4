# shellcheck shell=bash
# With a bridge made from each Node's pod CIDR, pods start on a replaced node, whichever CIDR it gets.
# lab: 1 2

step "a DaemonSet that, as flannel does, configures the bridge plugin from its Node's range"
kubectl apply -f - <<'YAML'
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: bridge, namespace: kube-system }
spec:
  selector: { matchLabels: { app: bridge } }
  template:
    metadata: { labels: { app: bridge } }
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      nodeSelector: { node-role.kubernetes.io/worker: "" }
      tolerations: [{ operator: Exists }]
      volumes: [{ name: cni, hostPath: { path: /etc/cni/net.d } }]
      containers:
        - name: bridge
          image: registry.k8s.io/busybox
          env: [{ name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }]
          volumeMounts: [{ name: cni, mountPath: /cni }]
          readinessProbe: { exec: { command: [test, -f, /tmp/done] }, periodSeconds: 1 }
          command:
            - sh
            - -c
            - |
              until range=$(wget -qO- http://10.99.0.1:8001/api/v1/nodes/$NODE | sed -n 's/.*"podCIDR": *"\([^"]*\)".*/\1/p' | grep .); do sleep 1; done
              echo '{"cniVersion": "1.0.0", "name": "bridge", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
                "ipam": {"type": "host-local", "subnet": "'$range'"}}]}' >/cni/05-bridge.conflist
              touch /tmp/done; exec sleep infinity
YAML
# busybox has no TLS, so it reads its Node through this. The loop is the routing half of a pod network.
kubectl proxy --address 10.99.0.1 --accept-hosts . --accept-paths '^/api/v1/nodes/' --reject-methods 'POST,PUT,PATCH,DELETE' >/dev/null &
proxy=$!
while sleep 0.5; do
  kubectl get nodes -o json | jq -r '.items[] | select(.spec.podCIDR and .status.addresses) | "route replace \(.spec.podCIDR) via \(.status.addresses[0].address)"' | ip -batch - || true
done &
trap 'kill $proxy $!' EXIT
kubectl -n kube-system rollout status daemonset/bridge
for node in w1 w2; do on "$node" 'rm /etc/cni/net.d/10-lab.conflist'; done
kubectl -n shop rollout restart daemonset/agent
kubectl -n shop rollout status daemonset/agent
declare -A range=([w1]=$(field w1 .spec.podCIDR) [w2]=$(field w2 .spec.podCIDR))

plan <<<'{version: 1.32.3, revision: two, workers: [w1, w2],' && echo '}' >>plan.yaml
story() {
  hold_back_node w2
  start_apply
  reaches 'w2 +register +waiting'
  step "another Node takes w2's range"
  kubectl create -f - <<<"$(printf '%s\n' 'apiVersion: v1' 'kind: Node' 'metadata: {name: squatter}' "spec: {podCIDR: $1, unschedulable: true}")"
  hold_back_node none
  reaches 'w2 +ready'
  kubectl delete node squatter
  ends 0
}
judged 1.32.3 -- story "${range[w2]}"

same "w1's range" "${range[w1]}" "$(field w1 .spec.podCIDR)"
[[ $(field w2 .spec.podCIDR) != "${range[w2]}" ]] || fail "w2 got its old range back"
for node in w1 w2; do
  kubectl run "on-$node" --image registry.k8s.io/busybox --overrides "{\"spec\": {\"nodeName\": \"$node\"}}" -- sh -c 'echo ok >/tmp/index.html; exec httpd -f -h /tmp'
  kubectl wait --for condition=Ready "pod/on-$node" --timeout 30s
  address=$(kubectl get pod "on-$node" -o 'jsonpath={.status.podIP}')
  same "the pod's range" "$(field "$node" .spec.podCIDR)" "${address%.*}.0/24"
  within 10 curl -fs --noproxy '*' -m 2 "http://$address/"
done
