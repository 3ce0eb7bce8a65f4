# yaml-language-server: $schema=plan.schema.json
# A change of container runtime, from CRI-O to containerd, with no change of Kubernetes version.
# `version` is the cluster's current version, and the new `revision` makes kupgrade upgrade each node anyway.
# The hook runs on the machine after its reset. Once the old CRI socket is gone, the join finds the new one.
#
# Run against: the lab, in the `reimage` scenario, with containerd moved to another socket.
# Not against CRI-O.
version: 1.33.4
revision: containerd
strategy: replace
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2, w3]
hooks:
  maintain:
    remote: true
    run: |
      set -e
      systemctl disable --now crio
      rm -f /var/run/crio/crio.sock
      DEBIAN_FRONTEND=noninteractive apt-get install -y containerd
      containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' >/etc/containerd/config.toml
      systemctl restart containerd
