# shellcheck shell=bash
# 1.29 to 1.30 with hand edits, by a kubeadm that has no phases in `upgrade apply`.
# lab: 1 2 1.29.4
# versions: 1.30.3

edit_manifest cp1 kube-apiserver 's/^    - kube-apiserver$/&\n    - --max-requests-inflight=500/'
edit_object deployment coredns '.spec.template.spec.containers[0].resources.limits.memory = "200Mi"'
edit_object daemonset kube-proxy '.spec.template.metadata.labels.team = "network"'
on w1 'echo "maxPods: 77" >>/var/lib/kubelet/config.yaml; sed -i "s/=\"/&--node-labels=example.com\/disk=ssd /" /var/lib/kubelet/kubeadm-flags.env; systemctl restart kubelet'
kubectl -n kube-system rollout status deployment/coredns daemonset/kube-proxy --timeout 120s
within 60 kubectl wait node w1 --for 'jsonpath={.status.capacity.pods}=77' --timeout 1s
plan <<'YAML'
version: 1.30
drift: keep
controlPlane: [cp1]
workers: [w1, w2]
YAML

show_commands
judged 1.30.3 -- apply
ran_as_shown
nothing_is_left
