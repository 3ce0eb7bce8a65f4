# shellcheck shell=bash
# Machines with containerd 2, with dnf 5, and with a needrestart that restarts services as Ubuntu's does.
# lab: 1 2
# needs: debs sid containerd
# needs: debs sid dnf5
# needs: debs trixie needrestart
# needs: rpms 1.32.3
# needs: rpms 1.33.4

step "cp1 and w2 have containerd 2: cp1 with its configuration migrated, and w2 with the old one"
for node in cp1 w2; do install_deb "$node" containerd; done
on cp1 'cd /etc/containerd; containerd config migrate >new; mv new config.toml; grep -q "^version = [34]" config.toml'
for node in cp1 w2; do on "$node" 'systemctl restart containerd'; done
has_containerd_2() { [[ $(field "$1" .status.nodeInfo.containerRuntimeVersion) == containerd://2.* ]]; }
for node in cp1 w2; do
  within 60 has_containerd_2 "$node"
  on "$node" 'ctr -n k8s.io images tag registry.k8s.io/pause:3.{10,9}; sed -i "s/pause:3.10/pause:3.9/" /etc/containerd/config.toml'
done

step "w1 gets its Kubernetes from dnf 5, held by exclude= and versionlock"
on w1 'dpkg --purge --force-hold kubeadm kubelet kubectl dnf dnf-plugins-core >/dev/null; rm /etc/apt/sources.list.d/kubernetes.list'
install_deb w1 dnf5
# shellcheck disable=SC2016 # for the node's shell
on w1 'command -v dnf || ln -s dnf5 /usr/bin/dnf; dnf --version | grep "^dnf5"
rm /etc/dnf/libdnf5-plugins/local.conf
mkdir -p /etc/yum.repos.d /etc/dnf/vars; echo 42 >/etc/dnf/vars/releasever
url=https://pkgs.k8s.io/core:/stable:/v1.32/rpm
printf "%s\n" "[kubernetes]" name=Kubernetes baseurl=$url/ gpgcheck=1 gpgkey=$url/repodata/repomd.xml.key "exclude=kubelet kubeadm kubectl" >/etc/yum.repos.d/kubernetes.repo
dnf -qy install --setopt=disable_excludes=kubernetes kubeadm kubelet kubectl; dnf -q versionlock add kubelet; systemctl daemon-reload'

step "cp1 has needrestart, which would restart the kubelet as soon as its package is installed"
install_deb cp1 needrestart
# shellcheck disable=SC2016 # Perl
on cp1 'echo "\$nrconf{restart} = q(a);" >/etc/needrestart/conf.d/automatic.conf
  pid=$(pidof kubelet); apt-get install -qq --reinstall --allow-change-held-packages kubelet=1.32.3-1.1; apt-mark hold kubelet
  sleep 2; test "$(pidof kubelet)" != "$pid"'
kubectl wait node --all --for condition=Ready

plan <<'YAML'
version: 1.33.4
controlPlane: [cp1]
workers: [w1, w2]
YAML
show_commands
judged 1.33.4 -- exits 0 apply
ran_as_shown

step "needrestart was asked, and did nothing"
same "needrestart's restarts" "" "$(grep -rhoi 'restarting services' state/kupgrade/logs || true)"
grep -rqi 'needrestart.*suspended' state/kupgrade/logs
for node in cp1 w2; do
  has_containerd_2 "$node"
  on "$node" 'containerd config dump | grep -E "sandbox = .registry.k8s.io/pause:3.10.$"'
done
same "w1's package" kubelet-1.33.4-150500.1.1 "$(on w1 'rpm -q --qf "%{name}-%{version}-%{release}" kubelet')"
same "w1's lock" "kubelet 1.33.4-150500.1.1" "$(on w1 'dnf -q versionlock list' | sed -n 's/^Package name: //p; s/^evr = //p' | xargs)"
on w1 'grep -q "^baseurl=.*/v1.33/" /etc/yum.repos.d/kubernetes.repo && grep -q ^exclude= /etc/yum.repos.d/kubernetes.repo'
nodes_are_clean
