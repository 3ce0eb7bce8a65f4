# shellcheck shell=bash
# An HA cluster in place: a control plane that does not come up is rolled back, and `abort` leaves it so.
# lab: 3 2

write_plan() {
  plan <<YAML
version: $1
strategy: in-place
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
allow: [manifest-drift, etcd-version]
kubeadm: { patches: /etc/kubernetes/patches }
timeouts: { kubeadm: ${2:-15m} }
YAML
}
# patch FLAG
patch() {
  for node in cp{1..3} w{1,2}; do
    on "$node" "install -D /dev/stdin /etc/kubernetes/patches/kube-apiserver+json.json <<<'[{\"op\": \"add\", \"path\": \"/spec/containers/0/command/-\", \"value\": \"$1\"}]'"
  done
}
expiry() { on cp2 'kubeadm certs check-expiration -o json' | jq -r '.certificates[] | select(.name == "apiserver").expirationDate'; }

story() {
  step "a patch with which no API server starts"
  patch --no-such-flag
  write_plan 1.33.4 2m
  exits 1 apply
  says 'cp1: upgrade failed: the new control plane did not come up within 40s, so the old one is back'
  says 'unknown flag: --no-such-flag'
  same "cp1's API server" v1.32.3 "$(serves cp1)"
  exits 0 kupgrade abort plan.yaml --yes
  says 'it serves as it did'
  kubectl wait node --all --for condition=Ready --timeout 0

  step "fixed; and killed while cp2's manifests are set aside"
  patch --goaway-chance=0.001
  write_plan 1.33.4
  start_apply
  reaches 'cp2 +upgrade'
  within 60 on cp2 'test ! -e /etc/kubernetes/manifests/kube-apiserver.yaml'
  kill_apply

  step "a new kubelet that does not start on cp1"
  local drop_in=/etc/systemd/system/kubelet.service.d/broken.conf
  on cp1 "printf '%s\n' '[Service]' ExecStartPre=/bin/false | install -D -m 644 /dev/stdin $drop_in"
  write_plan 1.33.4 3m
  exits 1 apply
  says 'cp1: restart failed: .* under the new kubelet, so the old one has started it again'
  same "cp1's API server" v1.33.4 "$(serves cp1)"
  on cp1 "rm $drop_in; systemctl daemon-reload"
  write_plan 1.33.4
  apply
}

uids >old
was=$(expiry)
judged 1.33.4 --changes=cp{1..3}/kube-apiserver/flags/goaway-chance -- story
api_was_down_at_most 1
same "the Nodes" "$(<old)" "$(uids)"
[[ $(expiry) > "$was" ]] || fail "the API server's certificate was not renewed"
on cp3 'pgrep -af "^kube-apiserver.*--goaway-chance=0.001"' >/dev/null

step "again, with kubelets that talk to their own API servers"
write_plan 1.34.3
judged 1.34.3 -- apply
api_was_down_at_most 1
nothing_is_left
