# yaml-language-server: $schema=plan.schema.json
# Calico with BGP: no node is drained until every calico-node is ready, including its BGP sessions,
# and no node is done until its own peers are established again.
#
# Run against: `kupgrade validate` only. Not against Calico.
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2, w3]
restartDaemonSets: true # only affects nodes that are upgraded in place
hooks:
  gate: kubectl -n calico-system wait pod -l k8s-app=calico-node --for condition=Ready --timeout 10s
  afterNode: |
    pod=$(kubectl -n calico-system get pod -l k8s-app=calico-node --field-selector "spec.nodeName=$KUPGRADE_NODE" -o name)
    kubectl -n calico-system exec "$pod" -c calico-node -- calico-node -bird-ready -felix-ready
