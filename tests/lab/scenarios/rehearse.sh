# shellcheck shell=bash
# A rehearsal on a lived-in cluster changes nothing, names what would fail, and leaves nothing when it is killed.
# lab: 3 2

lab live-in
plan <<'YAML'
version: 1.33.4
drift: keep
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML

state() {
  local node
  kubectl get secrets,configmaps,deployments,daemonsets -A -o 'jsonpath={range .items[*]}{.metadata.name} {.metadata.resourceVersion}{"\n"}{end}'
  kubectl get pods -A -o 'jsonpath={range .items[*]}{.metadata.name} {.status.containerStatuses[*].containerID}{"\n"}{end}'
  for node in cp{1..3} w{1,2}; do
    on "$node" 'find /etc/kubernetes /var/lib/kubelet/*.yaml -type f | sort | xargs sha256sum; systemctl show -p MainPID kubelet'
  done
}
# shellcheck disable=SC2016 # for the node
has_no_copy() { on "$1" 'test ! -e /var/lib/kupgrade/copy; test -z "$(ls /etc/kubernetes/manifests | grep kupgrade)"; test "$(pgrep -cx kube-apiserver)" = 1'; }

step "as it is"
state >before
show_commands rehearse
judged 1.32.3 -- exits 0 rehearse
for node in cp{1..3}; do says "the API server of 1.33.4 on $node has read [0-9]{3} objects"; done
never_says 'not-rehearsed'
api_was_down_at_most 1
ran_as_shown
same "the cluster and its machines" "$(<before)" "$(state)"
on cp1 'grep -q \"username\": /var/log/kubernetes/audit-cp1.log; ! grep \"username\":\"kupgrade\" /var/log/kubernetes/audit-cp1.log'
[[ ! -e backups ]] || fail "a rehearsal has left a backup"
nothing_is_left
nodes_are_clean

step "killed while the copies run"
start rehearse
# shellcheck disable=SC2016 # for the node
within 120 on cp2 'test "$(pgrep -cx kube-apiserver)" = 2'
kill_apply
for node in cp{1..3}; do within 180 has_no_copy "$node"; done

step "a feature gate that the target has dropped, a key that only the running API server has, and a kubelet's flag"
edit_manifest cp2 kube-scheduler '/^    image: /i\    - --feature-gates=AppArmor=true'
on cp3 "sed -i 's/name: one/name: two/' /etc/kubernetes/encryption/config.yaml"
on w2 "sed -i 's/$/ --feature-gates=AppArmor=true/; s/=\(.*\)/=\"\1\"/' /etc/default/kubelet; systemctl restart kubelet"
# With cp1's edits overwritten, this API goes.
edit_manifest cp1 kube-apiserver '/^    - kube-apiserver$/a\    - --runtime-config=resource.k8s.io/v1beta1=true\n    - --feature-gates=DynamicResourceAllocation=true'
grep -v ^drift: plan.yaml >overwrite.yaml
exits 3 kupgrade rehearse overwrite.yaml --yes --allow manifest-drift:cp1
says 'no longer serves deviceclasses in resource.k8s.io/v1beta1'
says 'kube-scheduler does not start at 1.33.4 on cp2: .*unrecognized feature gate: AppArmor'
says 'on cp3 cannot read shop/marker of secrets'
says 'the kubelet does not start at 1.33.4 on w2: .*AppArmor'
same "the blockers" 3 "$(grep -c 'blocker\[' output)"

step "as the first step of an upgrade"
on w2 "sed -i 's/ --feature-gates=AppArmor=true//' /etc/default/kubelet; systemctl restart kubelet"
echo 'rehearse: true' >>plan.yaml
exits 3 apply --allow removed-flag
says 'on cp3 cannot read shop/marker of secrets'
never_says 'Z [a-z0-9]+ +(stage|snapshot|drain) '
nothing_is_left
nodes_are_clean
