# shellcheck shell=bash
# A machine that `maintain` reimages comes back under its name; a key that changes at another time stops the run.
# lab: 1 2

cp "$LAB_DIR/$LAB_NAME/ssh/known_hosts" known_hosts
printf '%s\n' 'User ops' "IdentityFile $LAB_DIR/$LAB_NAME/ssh/id_ed25519" "UserKnownHostsFile $PWD/known_hosts" >ssh_config
on w1 'mkdir /var/lib/kubelet/seccomp && echo {} >/var/lib/kubelet/seccomp/own.json'

# roll REVISION NODE HOOKS
roll() {
  plan <<YAML
version: 1.32.3
revision: $1
ssh: { configFile: ssh_config }
workers: [$2]
hooks: $3
YAML
}

roll new-disk w1 "{ maintain: 'lab destroy w1 && lab create w1' }"
judged 1.32.3 -- exits 0 apply
says 'w1 has a new host key'
on w1 'test -f /var/lib/kubelet/seccomp/own.json'
same "known_hosts was changed" 1 "$(grep -c ^w1 known_hosts)"
exits 0 apply
says 'nothing to do'

step "the runtime moves to another socket"
cat >move.sh <<'SH'
printf '[grpc]\naddress = "/var/run/crio/crio.sock"\n' >>/etc/containerd/config.toml
systemctl restart containerd
SH
roll new-runtime w1 "{ maintain: 'ssh w1 sudo sh <move.sh' }"
judged 1.32.3 --changes=w1/kubelet/config/containerRuntimeEndpoint -- apply
on w1 'grep -q crio.sock /var/lib/kubelet/kubeadm-flags.env'

step "a new key with no maintain hook"
cat >rekey.sh <<'SH'
rm /etc/ssh/ssh_host_ed25519_key* && ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
systemctl restart ssh && pkill sshd-session
SH
roll new-key w2 "{ detach: 'ssh w2 sudo sh <rekey.sh; sleep 1' }"
uid=$(field w2 .metadata.uid)
exits 1 apply
says 'error: w2: reset failed: its host key has changed'
same "w2 was replaced" "$uid" "$(field w2 .metadata.uid)"
