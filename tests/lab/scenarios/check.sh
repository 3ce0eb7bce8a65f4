# shellcheck shell=bash
# `check` with no SSH, with a plan, for Prometheus, and of several contexts.
# lab: 3 2
# needs: deb prometheus

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1, cp2, cp3]
workers: [w1, w2]
YAML

python3 -m http.server --bind 127.0.0.1 --directory "$LAB_DIR/cache/www/dl" 8098 >/dev/null 2>&1 &
mirror=$!
# It takes connections, and never answers.
python3 -c 'import socket, time; server = socket.create_server(("127.0.0.1", 8097)); time.sleep(3600)' &
silent=$!
trap 'kill $mirror $silent' EXIT
export no_proxy=127.0.0.1
# With no ssh to be found.
check() { PATH=$PWD/bin kupgrade check --mirror http://127.0.0.1:8098 "$@"; }
promtool() { "$LAB_DIR/tools/prometheus/usr/bin/promtool" "$@"; }
within 10 curl -f http://127.0.0.1:8098/

step "a healthy cluster"
kubectl -n kube-system wait pod --all --for condition=Ready --timeout 60s
exits 0 check --allow end-of-life
says '1\.32\.3, the newest patch'
says '5 of 5 Ready'
says 'etcd +3 of 3 ready'
says 'not seen .*SSH'
exits 0 kupgrade check plan.yaml --allow end-of-life
never_says 'not seen'
says 'hand edits +none'

step "a node that is not Ready, a certificate with three days left, an ended minor, and a pod that nothing would bring back"
kubectl run stray --image registry.k8s.io/busybox --overrides '{"spec": {"nodeName": "cp3"}}' -- sleep infinity
expires_in 3 cp2 apiserver
on w1 'systemctl stop kubelet'
kubectl wait node w1 --for condition=Ready=Unknown --timeout 90s
exits 3 check
says 'node-not-ready: w1 is not Ready'
says "certificate-expiring: on cp2, the API's serving certificate expires in 3 days"
says 'end-of-life: Kubernetes 1.32 reached its end of life on 2026-02-28'
says 'unmanaged-pod: pod default/stray'
exits 3 check -o json
jq -se '.[0] | .type == "check" and .nodes == {ready: 4, total: 5} and .certificates[0].node == "cp2"' output
on w1 'systemctl start kubelet'

step "with a plan"
export GNUPGHOME=$PWD/gnupg
mkdir -m 700 "$GNUPGHOME"
gpg -q --batch --passphrase '' --quick-gen-key short-lived ed25519 sign 10d
gpg --export | ssh w1 'sudo tee /etc/apt/keyrings/kubernetes-apt-keyring.gpg >/dev/null'
gpgconf --kill gpg-agent
on w1 'touch /run/reboot-required; echo "maxPods: 150" >>/var/lib/kubelet/config.yaml'
expires_in 20 cp3 etcd/peer
files() { for node in cp1 w1; do on "$node" 'find /etc /root /var/lib/kupgrade* /var/lib/apt /var/cache -printf "%p %T@\n" 2>/dev/null || true'; done; }
before=$(files)
exits 3 kupgrade check plan.yaml
says 'on cp3, .*etcd/peer.crt expires in 20 days'
says 'key-expiring: on w1, .*kubernetes-apt-keyring.gpg expires in 10 days'
says 'reboot-due: w1'
says 'added maxPods: 150'
same "files on the machines" "$before" "$(files)"
nothing_is_left
exits 3 kupgrade check plan.yaml -o prometheus
promtool check metrics <output
says '^kupgrade_reboots_due.* 1$'

step "three contexts, one of them dead"
kubectl config view --raw >three.conf
for context in 'a "dead" one=127.0.0.1:8097' direct=cp2:6443; do
  kubectl --kubeconfig three.conf config set-cluster "${context#*=}" --server "https://${context#*=}" --insecure-skip-tls-verify
  kubectl --kubeconfig three.conf config set-context "${context%=*}" --cluster "${context#*=}" --user kubernetes-admin
done
exits 3 check --kubeconfig three.conf --all-contexts
same "the rows that answer" 2 "$(sed -n 2,3p output | grep -c ' 1\.32\.3 ')"
sed -n 4p output | grep '^a "dead" one .*api-unreachable'
exits 3 check --kubeconfig three.conf --all-contexts -o prometheus
promtool check metrics <output
same "the clusters that are up" 2 "$(grep -c '^kupgrade_up.* 1$' output)"

step "the API is down, since its certificates have expired"
for node in cp1 cp2 cp3; do expires_in 0 "$node" apiserver; done
within 90 eval '! kubectl --request-timeout 2s get nodes'
exits 3 check
says "certificate-expired: .*serving certificate expired"
exits 3 kupgrade check plan.yaml
says 'on cp1, .*apiserver.crt expired'
says 'kupgrade renew'
exits 0 renew
kubectl get nodes
