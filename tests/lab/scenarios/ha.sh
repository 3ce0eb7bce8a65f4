# shellcheck shell=bash
# Replaces every node of an HA cluster, twice, by the plan that `init` writes, with the API up.
# lab: 3 3

# upgrade_to VERSION FLAG...
upgrade_to() {
  uids >old
  judged "$1" -- apply "${@:2}"
  api_was_down_at_most 1
  same "a Node kept its UID" "" "$(uids | comm -12 - old)"
}

export HOME=$PWD
unset XDG_STATE_HOME
kupgrade init --to 1.33.4 | tee plan.yaml
TIMEFORMAT='the dry run took %R s'
time exits 0 kupgrade apply plan.yaml --dry-run
lab cut w3
time exits 3 kupgrade apply plan.yaml --dry-run
says 'blocker\[host-unreachable\]: cannot log in to w3'
lab mend w3
show_commands
upgrade_to 1.33.4
ran_as_shown

step "etcd is too old to go to 3.6, so each member moves to a later patch before it is replaced"
KUBECONFIG=/nonexistent kupgrade init --to 1.34.3 --ssh ops@cp2 | tee plan.yaml
upgrade_to 1.34.3

step "the snapshot is on two control planes and in backupDir, and nothing else is left"
backup=$(find .local/state/kupgrade -name etcd.db | sort | tail -1)
snapshot=/var/lib/kupgrade/snapshots/$(basename "$(dirname "$backup")").db
same "the copy in backupDir" "$(on cp1 "sha256sum <$snapshot")" "$(sha256sum <"$backup")"
on cp2 "test -s $snapshot"
same "modes in backupDir" "600 700" "$(find .local/state/kupgrade -printf '%m\n' | sort -u | xargs)"
nodes_are_clean
same "held packages" "kubeadm kubectl kubelet" "$(on w1 'apt-mark showhold' | xargs)"
