# yaml-language-server: $schema=plan.schema.json
# A homelab: one control plane node and a few workers, reached from a laptop that has no kubeconfig.
# Each node is upgraded in place, and also gets its OS updates and a reboot.
#   kupgrade apply homelab.yaml -K      (-K asks for the sudo password)
#
# Run against: the lab, in the `via` scenario, with another command as the `maintain` hook.
version: 1.33.4
strategy: in-place
reboot: true
ssh:
  user: me
  tunnel: true # reach the API through the control plane node, with its admin.conf
controlPlane:
  - { name: nuc, host: 192.168.1.10 }
workers:
  - { name: pi1, host: 192.168.1.11 }
  - { name: pi2, host: 192.168.1.12 }
hooks:
  maintain:
    run: apt-get update && DEBIAN_FRONTEND=noninteractive apt-get -y upgrade
    remote: true
    timeout: 45m
