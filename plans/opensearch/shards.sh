#!/bin/sh
# shards.sh green|exclude|include. OpenSearch's nodes must be named after their pods, as its Helm
# chart and its operator name them. Put any credentials in ~/.netrc.
set -eu
pods=${OPENSEARCH_PODS:-app.kubernetes.io/name=opensearch}

api() { curl -fsS --netrc-optional -m 30 -H 'Content-Type: application/json' "${OPENSEARCH_URL:?}/$1" ${2:+-X PUT -d "$2"}; }
exclusion() { api _cluster/settings "{\"persistent\": {\"cluster.routing.allocation.exclude._name\": $1}}" >/dev/null; }

case $1 in
  green)
    health=$(api _cluster/health)
    echo "$health" | jq -r '"OpenSearch is \(.status), with \(.unassigned_shards) shards unassigned"'
    echo "$health" | jq -e '.status == "green"' >/dev/null
    ;;
  exclude)
    listing=$(kubectl get pods -A -l "$pods" --field-selector "spec.nodeName=$KUPGRADE_NODE" -o json)
    names=$(echo "$listing" | jq -c '[.items[].metadata.name]')
    [ "$names" != '[]' ] || exit 0
    exclusion "$(echo "$names" | jq 'join(",")')"
    while :; do
      shards=$(api '_cat/shards?format=json&h=node')
      left=$(echo "$shards" | jq --argjson names "$names" 'map(select(.node // "" | split(" ")[0] | IN($names[]))) | length')
      [ "$left" != 0 ] || break
      echo "$left shards have yet to leave $KUPGRADE_NODE"
      sleep 5
    done
    ;;
  include) exclusion null ;;
esac
