# yaml-language-server: $schema=../plan.schema.json
# Posts progress and failures to a chat's incoming webhook, as Slack, Mattermost and Google Chat have them.
# Export CHAT_WEBHOOK, its URL; see notify.sh.
#
# Run against: the lab, in the `os-patches` scenario, with a mock of the webhook.
version: 1.33.4
reboot: if-needed
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2, w3]
hooks:
  beforeDrain: ./notify.sh drain
  afterNode: ./notify.sh node
  onFailure: ./notify.sh failure
  onFinish: ./notify.sh finish
