# yaml-language-server: $schema=plan.schema.json
# A site with no internet access. The mirror holds a copy of dl.k8s.io's tree: kubeadm, kubelet and kubectl,
# each with its .sha256, under release/v1.33.4/bin/linux/ARCH/.
# Images come from `imageRepository` in kubeadm-config, or through the runtime's own mirrors. An image
# that is already on a node is not pulled.
#
# Run against: the lab, which has no internet access, in the `binary` scenario.
version: 1.33.4
packages:
  source: binary
  mirror: https://mirror.site.example/kubernetes
  # With an apt or dnf repository of your own on the nodes, use instead:
  #   source: auto
  #   switchRepository: false
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2, w3]
