#!/bin/sh
# Edits vms.auto.tfvars.json, and runs `terraform apply`. The Terraform configuration is expected to have:
#   variable "vms"       a map from a node's name to {pool, kubernetes, balanced}
#   output "addresses"   a map from a node's name to its IP address
# A VM whose `balanced` is true is a target of its pool's load balancer.
set -eu
file=vms.auto.tfvars.json
# The same node in the same run gets the same name, so a hook that runs twice creates only one VM.
new=$KUPGRADE_POOL-$(printf %s "$KUPGRADE_RUN $KUPGRADE_NODE" | cksum | cut -d' ' -f1)

change() {
  jq --arg old "$KUPGRADE_NODE" --arg new "$new" --arg serving "${KUPGRADE_NEW_NODE:-$KUPGRADE_NODE}" "$1" "$file" >"$file.new"
  mv "$file.new" "$file"
  terraform apply -auto-approve -input=false >&2
}

# shellcheck disable=SC2016 # the variables are jq's
case $1 in
  provision)
    change '.vms[$new] //= {pool: env.KUPGRADE_POOL, kubernetes: env.KUPGRADE_TO, balanced: false}'
    terraform output -json addresses | jq -c --arg new "$new" '{name: $new, host: .[$new]}'
    ;;
  attach) change '.vms[$serving].balanced = true' ;;
  detach) change '.vms[$old].balanced = false' ;;
  destroy) change 'del(.vms[$old])' ;;
esac
