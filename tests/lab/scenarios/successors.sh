# shellcheck shell=bash
# A sole control plane is replaced by an existing machine, and workers by machines that a hook makes.
# lab: 1 2

lab create cp2 >/dev/null
on w1 'mkdir -p /etc/site && echo w1 >/etc/site/token'
plan <<'YAML'
version: 1.33.4
keep: [/etc/site]
controlPlane:
  - { name: cp1, replacement: { name: cp2, host: 10.99.0.12 } }
workers: [w1, w2]
hooks:
  provision: |
    new=w$((${KUPGRADE_NODE#w} + 2))
    echo "{\"name\": \"$new\", \"host\": \"$(lab create $new)\"}"
  detach: echo "$KUPGRADE_NODE $KUPGRADE_NEW_NODE" >>detached
  destroy: lab destroy "$KUPGRADE_NODE"
YAML

while sleep 0.5; do kubectl get nodes --no-headers 2>/dev/null | grep -cE '^w[0-9]+ +Ready ' || true; done >ready &
trap 'kill $!' EXIT
show_commands
judged 1.33.4 cp1=cp2 w1=w3 w2=w4 -- apply
ran_as_shown
api_was_down_at_most 1

same "the fewest Ready workers" 2 "$(grep -vx 0 ready | sort -n | head -1)"
same "the machines" "cp2 w3 w4" "$(cd "$LAB_DIR/$LAB_NAME/machines" && echo *)"
same "detached" "cp1 cp2 w1 w3 w2 w4" "$(xargs <detached)"
same "a kept file" w1 "$(on w3 'cat /etc/site/token')"
on w3 '! grep kupgrade /var/lib/kubelet/kubeadm-flags.env'
exits 0 apply
says 'nothing to do'
