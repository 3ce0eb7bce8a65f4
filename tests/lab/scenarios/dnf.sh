# shellcheck shell=bash
# Workers with dnf and with a busy apt, behind a jump host, on IPv6 and other ports, named unlike their hosts.
# lab: 2 2
# needs: rpms 1.32.3
# needs: rpms 1.33.4

step "w1 gets its Kubernetes from dnf, held by exclude= and versionlock"
# shellcheck disable=SC2016 # for the node's shell
on w1 'dpkg --purge --force-hold kubeadm kubelet kubectl; rm /etc/apt/sources.list.d/kubernetes.list
sed -i "s/^enabled.*/enabled = false/" /etc/dnf/plugins/local.conf
mkdir -p /etc/yum.repos.d /etc/dnf/vars /etc/dnf/plugins; echo 9 >/etc/dnf/vars/releasever; touch /etc/dnf/plugins/versionlock.list
printf "%s\n" "[main]" enabled=1 locklist=/etc/dnf/plugins/versionlock.list >/etc/dnf/plugins/versionlock.conf
url=https://pkgs.k8s.io/core:/stable:/v1.32/rpm
printf "%s\n" "[kubernetes]" name=Kubernetes baseurl=$url/ gpgcheck=1 gpgkey=$url/repodata/repomd.xml.key "exclude=kubelet kubeadm kubectl" >/etc/yum.repos.d/kubernetes.repo
dnf -qy install --disableexcludes=kubernetes kubeadm kubelet kubectl; dnf -q versionlock add kubelet; systemctl daemon-reload'

step "w1 answers on IPv6 and port 2222; w2 only through cp1, under an alias and another host name"
ip address add fd99::1/64 dev br0 nodad
on w1 'ip address add fd99::101/64 dev eth0 nodad; printf "Port 22\nPort 2222\n" >/etc/ssh/sshd_config.d/port.conf; systemctl restart ssh'
on w2 'hostname Worker-B; install -D -m 600 ~ops/.ssh/authorized_keys /root/.ssh/authorized_keys; apt-mark unhold kubectl
  echo "DenyUsers root@10.99.0.1" >/etc/ssh/sshd_config.d/jump.conf; systemctl restart ssh'
cp "$LAB_DIR/$LAB_NAME/ssh/known_hosts" known_hosts
printf '%s\n' "IdentityFile $LAB_DIR/$LAB_NAME/ssh/id_ed25519" "UserKnownHostsFile $PWD/known_hosts" 'Host second' 'HostName 10.99.0.102' >ssh_config
plan <<'YAML'
version: 1.33.4
ssh: { configFile: ssh_config, user: ops, address: internal-ip }
controlPlane: [cp1, cp2]
workers:
  - pool: red
    ssh: { hostKeys: accept-new }
    nodes: [{ name: w1, host: "[fd99::101]:2222" }]
  - pool: hidden
    ssh: { user: root, jumpHost: ops@cp1 }
    nodes: [{ name: w2, host: second }]
    hooks:
      maintain:
        remote: true
        run: systemd-run python3 -c 'import fcntl, time; lock = open("/var/lib/dpkg/lock-frontend", "w"); fcntl.lockf(lock, fcntl.LOCK_EX); time.sleep(10)'
YAML
judged 1.33.4 -- exits 0 apply
says 'warning\[two-voters\]'

same "w1's package" kubelet-1.33.4-150500.1.1 "$(on w1 'rpm -q --qf "%{name}-%{version}-%{release}" kubelet')"
same "w1's lock" "kubelet-0:1.33.4-150500.1.1.*" "$(on w1 'dnf -q versionlock list')"
on w1 'grep -q "^baseurl=.*/v1.33/" /etc/yum.repos.d/kubernetes.repo && grep -q ^exclude= /etc/yum.repos.d/kubernetes.repo'
same "w2's holds" "kubeadm kubelet" "$(on w2 'apt-mark showhold' | xargs)"

step "with switchRepository: false, only the node's own repositories count"
plan <<<'{version: 1.34.3, packages: {switchRepository: false}, controlPlane: [cp1, cp2],' && echo '}' >>plan.yaml
exits 3 apply
says "cp1: apt's repositories have no kubeadm 1.34.3"
on cp1 'sed -i s/v1.33/v1.34/ /etc/apt/sources.list.d/kubernetes.list'
exits 3 apply
same "who lacks packages" "cp2" "$(sed -n 's/^blocker.package-unavailable.: \(cp.\).*/\1/p' output)"
