# shellcheck shell=bash
# A cluster that kubeadm 1.24 made, with the closed repository in its sources.
# lab: 1 2 1.24.3
# versions: 1.25.3

for node in cp1 w1 w2; do
  on "$node" 'echo "deb https://apt.kubernetes.io/ kubernetes-xenial main" >/etc/apt/sources.list.d/kubernetes.list; ! apt-get update'
done
plan <<'YAML'
version: 1.25
controlPlane: [cp1]
workers: [w1, { name: w2, strategy: in-place }]
YAML

step "a PodSecurityPolicy is named, and the controllers' own watch of that kind is not"
kubectl apply -f - <<'YAML'
---
{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: loose}, spec: {
  runAsUser: {rule: RunAsAny}, seLinux: {rule: RunAsAny}, fsGroup: {rule: RunAsAny}, supplementalGroups: {rule: RunAsAny}}}
YAML
exits 3 apply --dry-run
says 'blocker\[removed-api\]: loose is a policy/v1beta1 PodSecurityPolicy, which Kubernetes 1.25 no longer serves'
says '1 blocker'
says 'kubernetes.list names a repository of Kubernetes that has closed'
kubectl delete podsecuritypolicy loose

show_commands
judged 1.25.3 --changes=coredns/deployment/spec/pod/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution -- apply
ran_as_shown
same "images of the frozen registry" "" "$(kubectl -n kube-system get pods,configmaps -o json | jq -r '.items[] | .spec.containers[]?.image, .data.ClusterConfiguration' | grep k8s.gcr.io || true)"
for node in cp1 w1 w2; do on "$node" 'apt-get update; grep -q registry.k8s.io/pause:3.8 /etc/containerd/config.toml'; done
nothing_is_left
