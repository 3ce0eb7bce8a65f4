#!/bin/sh
# notify.sh drain|node|failure|finish: posts a line to $CHAT_WEBHOOK. It needs curl and jq.
set -eu

case $1 in
  drain) text="draining $KUPGRADE_NODE" ;;
  node)
    text="$KUPGRADE_NODE: $KUPGRADE_OUTCOME"
    [ "${KUPGRADE_REBOOTED:-}" != true ] || text="$text, and it has rebooted"
    ;;
  failure) text="failed: $KUPGRADE_ERROR" ;;
  finish) text="the command has ended: $KUPGRADE_OUTCOME" ;;
esac
body=$(jq -n --arg text "kupgrade $KUPGRADE_COMMAND, at $KUPGRADE_TO: $text" '{text: $text}')

# The URL is a secret, so it stays out of curl's arguments. A chat that is down must not hold up the nodes.
printf 'url = "%s"\n' "${CHAT_WEBHOOK:?}" |
  curl --config - -fs -m 10 -o /dev/null -H 'Content-Type: application/json' -d "$body" || echo "the webhook has not taken it"
