# yaml-language-server: $schema=plan.schema.json
# Patches the operating system of every node, with no change of Kubernetes. A node is drained, gets its packages,
# and reboots only if it then asks to. Each node is patched once for each `revision`.
#
# For cron, write `revision: os-${MONTH}`, and run this every Saturday at 22:00 in Berlin:
#   MONTH=$(date +%Y-%m) kupgrade apply os-patches.yaml --yes
# What does not fit in the window waits for the next Saturday, with exit code 4.
# On RHEL, the hook is `dnf -y upgrade --exclude 'kube*'`.
#
# Run against: the lab, in the `os-patches` scenario, with apt and a package that asks for a reboot.
version: 1.33.4 # what the cluster runs
revision: os-2026-12
strategy: in-place
reboot: if-needed
window: Sat 22:00-04:00 Europe/Berlin
drift: keep
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2, w3]
hooks:
  maintain:
    remote: true
    timeout: 30m
    run: |
      set -e
      export DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l
      apt-mark hold kubeadm kubelet
      apt-get -o DPkg::Lock::Timeout=300 update
      apt-get -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold -y --with-new-pkgs upgrade
