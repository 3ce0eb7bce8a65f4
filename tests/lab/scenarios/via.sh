# shellcheck shell=bash
# Two minors in place, with reboots, through a tunnel, on hosts with awkward logins.
# lab: 1 2

step "a banner and umask 077 on cp1, tcsh on w1, and a sudo password on w2"
on cp1 'echo "Banner /etc/issue" >/etc/ssh/sshd_config.d/banner.conf; systemctl reload ssh; sed -i "1i umask 077; echo Welcome; echo Beware >\&2" ~ops/.bashrc'
on w1 'chsh -s /usr/bin/tcsh ops'
cat >check.sh <<'SH'
cat /proc/sys/kernel/random/boot_id
cat /var/lib/kubelet/pki/kubelet.crt | sha256sum
cat /var/lib/kubelet/pki/kubelet-client-current.pem | sha256sum
SH
for node in cp1 w1; do on "$node" "$(<check.sh)" 2>/dev/null | grep -v Welcome; done >before
on cp1 'sha256sum /etc/kubernetes/pki/apiserver.crt' 2>/dev/null | tail -1 >>before
kubectl -n shop get pods -l app=agent -o name >>before
export KUPGRADE_SUDO_PASSWORD="it's a \$ecret"
on w2 "chpasswd <<'END'
ops:$KUPGRADE_SUDO_PASSWORD
END
echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops"

plan <<'YAML'
version: 1.34.3
via: [1.33.4]
strategy: in-place
reboot: true
restartDaemonSets: true
ssh: { tunnel: true }
controlPlane: [cp1]
workers: [w1, w2]
hooks:
  maintain: { run: 'echo "$KUPGRADE_TO $(id -u)" >>/root/maintained', remote: true }
  afterNode: kubectl get node "$KUPGRADE_NODE" && test -z "$KUPGRADE_SUDO_PASSWORD"
YAML
far_away() { KUBECONFIG=/nonexistent apply "$@"; }

step "a wrong password shows before the first stop, and so does what the second does to etcd"
KUPGRADE_SUDO_PASSWORD=wrong exits 3 far_away
says 'blocker\[permission\]: cannot become root on w2'
says 'At 1.34.3: etcd first moves'

lacks_mirror_pod() { [[ $(kubectl -n kube-system get pod etcd-cp1 2>&1) == *NotFound* ]]; }

uids >uids-before
story() {
  step "the kubelet cannot make etcd's new mirror pod for longer than kubeadm would wait"
  hold_back pods etcd-cp1
  { within 300 lacks_mirror_pod && sleep 75 && hold_back pods none; } >&2 &
  exits 0 far_away --allow etcd-version
  wait $!
  # However its $ is quoted. kube-proxy's kubeconfig names /var/run/secrets.
  same "the password has leaked" "" "$(grep -E '(^|[^s])ecret' output plan.yaml.checkpoint || true)"
}
# The judge logs in to cp1 too, and cannot read past a greeting.
judged 1.34.3 -- eval "story; on cp1 'sed -i 1d ~ops/.bashrc'"

same "a Node was replaced" "$(<uids-before)" "$(uids)"
same "the remote hook" "1.33.4 0 1.34.3 0" "$(on w1 'cat /root/maintained' | xargs)"
{
  for node in cp1 w1; do on "$node" "$(<check.sh)"; done
  on cp1 'sha256sum /etc/kubernetes/pki/apiserver.crt'
  kubectl -n shop get pods -l app=agent -o name
} >after
same "a boot ID, a certificate or a DaemonSet's pod is still the old one" "" "$(grep -xFf before after || true)"
