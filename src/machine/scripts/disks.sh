# full_disks: where the upgrade writes, and not even root has a megabyte or an inode left.
full_disks() {
  for directory in /var/lib/kupgrade /var/lib /etc/kubernetes /var/lib/kubelet /var/lib/containerd /var/lib/etcd /usr/bin /run /tmp; do
    stat -f -c '%b %f %S %c %d' "$directory" 2>/dev/null |
      awk -v directory="$directory" '($1 > 0 && $2 * $3 < 1048576) || ($4 > 0 && $5 == 0) { print directory }'
  done
}
