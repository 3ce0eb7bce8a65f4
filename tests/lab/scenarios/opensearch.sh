# shellcheck shell=bash
# The OpenSearch recipe's hooks move the shards of a real OpenSearch off each node before it drains.
# lab: 1 2
# needs: tool opensearch

step "three OpenSearch nodes on loopback; os-1 and os-2 have stand-in pods on w1 and w2"
tool=$LAB_DIR/tools/opensearch home=$(mktemp -d)
trap 'kill $(jobs -p); wait; rm -rf "$home"' EXIT
mkdir -p "$tool"/libexec/opensearch/{plugins,extensions}
for n in 1 2 3; do
  mkdir -p "$home/$n" && cp -r "$tool/libexec/opensearch/config" "$home/$n/"
  sed -i '/gc/d; /logs\//d' "$home/$n/config/jvm.options"
  chown -R nobody "$home"
  OPENSEARCH_JAVA_HOME=$tool/lib/jvm OPENSEARCH_PATH_CONF=$home/$n/config OPENSEARCH_JAVA_OPTS='-Xms256m -Xmx256m -XX:TieredStopAtLevel=1' \
    setpriv --reuid nobody --regid nogroup --clear-groups "$tool/libexec/opensearch/bin/opensearch" -E "node.name=os-$n" -E "http.port=920$n" -E "transport.port=930$n" \
    -E "path.data=$home/$n/data" -E "path.logs=$home/$n/logs" -E network.host=127.0.0.1 -E cluster.routing.allocation.disk.threshold_enabled=false \
    -E discovery.seed_hosts=127.0.0.1:9303 -E cluster.initial_cluster_manager_nodes=os-3 &>"os-$n.log" &
done
export OPENSEARCH_URL=http://127.0.0.1:9203
within 240 curl -fs "$OPENSEARCH_URL/_cluster/health?wait_for_nodes=3&timeout=5s"
curl -fsS -X PUT --json '{"settings": {"number_of_shards": 3, "number_of_replicas": 1}}' "$OPENSEARCH_URL/orders"
for n in 1 2; do
  kubectl label node "w$n" example.com/opensearch=data
  kubectl run "os-$n" --image registry.k8s.io/busybox --labels app.kubernetes.io/name=opensearch \
    --overrides "{\"spec\": {\"nodeName\": \"w$n\", \"terminationGracePeriodSeconds\": 1}}" -- sleep infinity
done

cp "$LAB_SRC"/../../plans/opensearch/shards.sh .
{
  sed -e 's/^version: .*/version: 1.32.3\nrevision: two\nallow: [unmanaged-pod]/' -e '/^controlPlane/d' "$LAB_SRC/../../plans/opensearch/plan.yaml"
  # shellcheck disable=SC2016 # for the hook's shell
  echo 'hooks: {detach: "curl -fsS $OPENSEARCH_URL/_cat/shards?h=node | sort -u | xargs >>holders"}'
} | plan
judged 1.32.3 -- apply -v

same "who held shards while each node was out" "os-2 os-3
os-1 os-3" "$(<holders)"
same "the settings" '{"persistent":{},"transient":{}}' "$(curl -fsS "$OPENSEARCH_URL/_cluster/settings")"
