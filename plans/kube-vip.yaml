# yaml-language-server: $schema=plan.schema.json
# HA on bare metal, with kube-vip as a static pod that holds the cluster's address.
# kube-vip needs no setting here. Its manifest is set aside before the reset and is back before the
# join. It is stopped before the API server, and the node goes no further until the address answers
# from another machine.
#
# Run against: the lab, behind HAProxy and with a stand-in static pod. Not against kube-vip itself.
version: 1.33.4
ssh:
  user: ops
  jumpHost: ops@bastion.example.com
  address: internal-ip
drift: keep # hand edits, such as an audit log with its policy file
controlPlane: [metal-1, metal-2, metal-3]
workers:
  - pool: workers
    selector: "!node-role.kubernetes.io/control-plane"
    reboot: true
timeouts: { ready: 20m } # servers are slow to boot
