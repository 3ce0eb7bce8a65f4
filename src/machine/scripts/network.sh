# shellcheck disable=SC2154 # the caller has called work_in
# What a pod network leaves on a machine, which a reset does not remove. No firewall rule is touched.

remove_link() { ! ip link show "$1" >/dev/null 2>&1 || run ip link delete "$1" || true; }

# forget_network CIDR...: the pod CIDRs that the machine no longer has.
forget_network() {
  # These plugins hand out addresses themselves, and took them back with the old Node.
  for link in vxlan.calico vxlan-v6.calico cilium_host cilium_vxlan; do remove_link "$link"; done
  [ ! -e /var/lib/calico ] || ip address flush dev tunl0 2>/dev/null || true

  for cidr; do
    for link in $(ip -o address show to "$cidr" | cut -d' ' -f2); do
      if ip -d link show "$link" | grep -qE '^ *(bridge|vxlan) '; then remove_link "$link"; fi
    done
    # Or the first pod would set the old CIDR up again, before the plugin's own pod has run. The node's backup has the file.
    grep -lsF -e "$cidr" -e "$(echo "$cidr" | sed 's#/#\\/#')" /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist | while read -r file; do mv "$file" "$private/"; done
    rm -rf /var/lib/cni/networks /run/flannel/subnet.env
  done
}
