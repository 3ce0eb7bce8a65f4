# shellcheck shell=bash
# Removed APIs in a real Helm release and in a last-applied annotation.
# lab: 1 0 1.31.4
# versions: 1.32.3
# needs: tool kubernetes-helm

helm() { HELM_CACHE_HOME=$PWD/helm "$LAB_DIR/tools/kubernetes-helm/bin/helm" "$@"; }
# level VERSION NAME
level() { printf -- '---\n{apiVersion: flowcontrol.apiserver.k8s.io/%s, kind: PriorityLevelConfiguration, metadata: {name: %s}, spec: {type: Limited, limited: {limitResponse: {type: Reject}}}}\n' "$@"; }

mkdir -p chart/templates
printf '%s\n' 'apiVersion: v2' 'name: limits' 'version: 1.0.0' >chart/Chart.yaml
level v1beta3 batch >chart/templates/level.yaml
helm install limits chart --namespace ops --create-namespace --set password=hunter2
level v1beta3 by-hand | kubectl apply -f -
plan <<'YAML'
version: 1.32
controlPlane: [cp1]
allow: [pinned-replicas]
YAML

exits 3 apply --dry-run -v
says 'blocker\[removed-api\]: the Helm release ops/limits holds flowcontrol.apiserver.k8s.io/v1beta3 PriorityLevelConfiguration, which Kubernetes 1.32 no longer serves'
says 'blocker\[removed-api\]: by-hand was last applied as flowcontrol.apiserver.k8s.io/v1beta3'
never_says hunter2

step "with no right to read Secrets"
runner_kubeconfig
KUBECONFIG=runner.conf exits 3 apply --dry-run
says 'warning\[removed-api\]: Helm releases were not checked'
says 'by-hand was last applied'

step "the hints clear both, though an old revision still has the API"
level v1 batch >chart/templates/level.yaml
helm upgrade limits chart --namespace ops
level v1 by-hand | kubectl apply -f -
# The API server remembers the calls.
exits 0 apply --dry-run --allow removed-api:flowcontrol.apiserver.k8s.io/v1beta3/prioritylevelconfigurations
never_says 'Helm|last applied'
