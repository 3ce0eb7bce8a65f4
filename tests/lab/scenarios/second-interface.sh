# shellcheck shell=bash
# Each machine's default route leaves by a second interface, with one address for all, as behind a hypervisor's NAT.
# lab: 3 2

for node in cp1 cp2 cp3 w1 w2; do
  address=$(field "$node" '.status.addresses[?(@.type=="InternalIP")].address')
  case $node in
    *1) on "$node" "echo KUBELET_EXTRA_ARGS=--node-ip=$address >/etc/default/kubelet" ;;
    *) on "$node" "sed -i 's/=\"/=\"--node-ip=$address /' /var/lib/kubelet/kubeadm-flags.env" ;;
  esac
  ip link add "nat-$node" up type veth peer name eth1 netns "$node"
  on "$node" 'ip address add 10.0.2.15/24 dev eth1; ip link set eth1 up
    ip route add 10.244.0.0/16 via 10.99.0.1; ip route replace default via 10.0.2.2; systemctl restart kubelet'
done
kubectl wait node --all --for condition=Ready

addresses() {
  kubectl get nodes -o json | jq -c '.items[].status.addresses'
  kubectl get endpointslice kubernetes -o json | jq -c '[.endpoints[].addresses[]] | sort'
  for node in cp1 cp2 cp3; do on "$node" 'grep -hE "advertise-|--listen-|host:" /etc/kubernetes/manifests/*.yaml; grep -h server: /etc/kubernetes/*.conf'; done
}
addresses >before

plan <<'YAML'
version: 1.33.4
drift: keep
controlPlane: [cp1, cp2, { name: cp3, strategy: in-place }]
workers: [w1, { name: w2, strategy: in-place }]
YAML
judged 1.33.4 -- exits 0 apply
api_was_down_at_most 1
addresses >after
same "the addresses" "$(grep -v server: before)" "$(grep -v server: after)"
same "what names the second interface" "" "$(grep -F 10.0.2.15 after || true)"
