# shellcheck shell=bash
# A volume that a DaemonSet has mounted is released, or stops the node; its data survives either way.
# lab: 1 2

on w1 'mkdir -p /srv/data/sub && echo precious >/srv/data/sub/file'
kubectl apply -f - <<'YAML'
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: keeper}, spec: {selector: {matchLabels: {app: keeper}}, template: {metadata: {labels: {app: keeper}}, spec: {
  nodeSelector: {kubernetes.io/hostname: w1}, volumes: [{name: data, hostPath: {path: /srv/data}}],
  containers: [{name: c, image: registry.k8s.io/busybox, command: [sleep, infinity], volumeMounts: [{name: data, mountPath: /data, subPath: sub}]}]}}}}
YAML
kubectl rollout status daemonset/keeper
# shellcheck disable=SC2016 # for the node's shell
on w1 'systemd-run --unit busy --working-directory "$(echo /var/lib/kubelet/pods/*/volume-subpaths/data/c/0)" sleep infinity'

plan <<'YAML'
version: 1.32.3
revision: two
workers: [w1]
YAML
story() {
  exits 1 apply
  says 'error: w1: drain failed: a volume is in use and cannot be unmounted: /var/lib/kubelet/pods/.*/data/c/0'
  same "w1 is cordoned" "" "$(field w1 .spec.unschedulable)"
  on w1 'systemctl stop busy'
  apply
}
judged 1.32.3 -- story
same "the volume's data" precious "$(kubectl exec daemonset/keeper -- cat /data/file)"
