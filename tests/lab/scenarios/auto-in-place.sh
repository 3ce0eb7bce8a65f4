# shellcheck shell=bash
# The same in place, with a kill -9 in each stop.
# lab: 1 2 1.30.3
# versions: 1.31.4 1.32.3 1.33.4 1.34.0 1.34.3
# shellcheck source=../lib/path.sh
. "$LAB_SRC/lib/path.sh"

path_plan <<<'strategy: in-place'
uids >uids-before
judged 1.34.3 -- killed_in_each_stop 'cp1 +upgrade' 'cluster +kubeadm' 'w1 +restart' 'cp1 +restart'
same "a Node was replaced" "$(<uids-before)" "$(uids)"
ended_at_the_newest
for node in w1 w2; do on "$node" 'test -f /var/lib/kubelet/instance-config.yaml'; done
