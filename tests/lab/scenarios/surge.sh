# shellcheck shell=bash
# With maxSurge: 2, three workers are replaced by new machines, two at a time, across a kill -9.
# lab: 1 3
# load: 7

plan <<'YAML'
version: 1.32.3
revision: new
maxSurge: 2
failureDomain: kubernetes.io/os
workers: [w1, w2, w3]
hooks:
  provision: |
    new=w$((${KUPGRADE_NODE#w} + 3))
    ssh -o ConnectTimeout=1 $new true 2>/dev/null || { lab destroy $new && lab create $new >/dev/null; }
    echo "{\"name\": \"$new\", \"host\": \"$new\"}"
  destroy: lab destroy "$KUPGRADE_NODE"
YAML

# Each line has the number of workers, and of those that take pods.
while sleep 0.5; do
  kubectl get nodes --no-headers | awk '/^w/ { all++; open += $2 == "Ready" } END { if (NR) print all, open }' || true
done >counts &
watcher=$!
trap 'kill $watcher' EXIT

killed() {
  start_apply
  within 300 kubectl get node w4 w5
  kill_apply
  apply
}
judged 1.32.3 w1=w4 w2=w5 w3=w6 -- killed

same "the most workers" 5 "$(cut -d' ' -f1 counts | sort -n | tail -n 1)"
same "the fewest that took pods" 3 "$(cut -d' ' -f2 counts | sort -n | head -n 1)"
same "the machines" "cp1 w4 w5 w6" "$(cd "$LAB_DIR/$LAB_NAME/machines" && echo *)"
nothing_is_left
nodes_are_clean
