# yaml-language-server: $schema=../plan.schema.json
# OpenSearch: data nodes first, and the cluster managers last. Before a node is drained, its shards move
# to the other nodes. Afterwards they may move back, and the next node waits until the cluster is green.
# Export OPENSEARCH_URL, and OPENSEARCH_PODS if the pods' labels differ; see shards.sh.
#
# Run against: the lab, in the `opensearch` scenario, with a real three-node OpenSearch beside it.
version: 1.33.4
controlPlane: [cp1]
workers:
  - pool: opensearch-data
    selector: example.com/opensearch=data
    hooks:
      gate: &green { run: ./shards.sh green, timeout: 2h }
      beforeDrain: { run: ./shards.sh exclude, timeout: 6h }
      afterNode: ./shards.sh include
  - pool: opensearch-managers
    selector: example.com/opensearch=manager
    hooks: { gate: *green }
