# yaml-language-server: $schema=plan.schema.json
# HA on bare metal, with kube-vip as a static pod that holds the control plane endpoint's virtual IP.
# kube-vip needs no setting here. kupgrade saves its manifest before the reset, and restores it before the
# join. kube-vip is stopped before the API server, and the node's upgrade waits until the endpoint answers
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
