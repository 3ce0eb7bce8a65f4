# yaml-language-server: $schema=../plan.schema.json
# VMs that Terraform creates from an image with Kubernetes preinstalled, behind a load balancer.
# Each node is replaced by a new VM, which is in service before the old one is drained.
# vms.sh says what it expects of the Terraform configuration in this directory.
#
# Run against: the lab, in the `preinstalled` scenario, with lab machines in place of VMs.
# vms.sh has not been run against Terraform or a cloud.
version: 1.33.4
revision: image-2026-12 # change this alone to roll every node onto a new image
strategy: replace
packages: { source: preinstalled }
ssh: { user: ubuntu, address: internal-ip }
controlPlane:
  - { pool: control, selector: node-role.kubernetes.io/control-plane }
workers:
  - { pool: general, selector: example.com/pool=general }
hooks:
  provision: ./vms.sh provision
  attach: ./vms.sh attach
  detach: ./vms.sh detach
  destroy: ./vms.sh destroy
