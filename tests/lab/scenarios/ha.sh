# shellcheck shell=bash
# Replaces every node of an HA cluster, twice, with the API up throughout.
# lab: 3 3

upgrade_to() {
  plan <<YAML
version: $1
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2, w3]
allow: [${2:-}]
YAML
  uids >old
  judged "$1" -- apply
  api_was_down_at_most 1
  same "a Node kept its UID" "" "$(uids | comm -12 - old)"
}

upgrade_to 1.33.4

step "every etcd of the lab is 3.5.16, which is too old to go to 3.6"
sed -i s/1.33.4/1.34.3/ plan.yaml
exits 3 apply
says 'blocker\[etcd-version\]'
upgrade_to 1.34.3 etcd-version

step "the snapshot is on two control planes and in backupDir, and nothing else is left"
backup=$(find backups -name etcd.db | sort | tail -1)
snapshot=/var/lib/kupgrade/snapshots/$(basename "$(dirname "$backup")").db
same "the copy in backupDir" "$(on cp1 "sha256sum <$snapshot")" "$(sha256sum <"$backup")"
on cp2 "test -s $snapshot"
same "modes in backupDir" "600 700" "$(find backups -printf '%m\n' | sort -u | xargs)"
same "staged files" "" "$(for node in cp{1..3} w{1..3}; do on "$node" 'ls -d /var/lib/kupgrade/2* 2>/dev/null || true'; done)"
same "held packages" "kubeadm kubectl kubelet" "$(on w1 'apt-mark showhold' | xargs)"
