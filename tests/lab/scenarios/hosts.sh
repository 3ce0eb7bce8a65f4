# shellcheck shell=bash disable=SC2016,SC2029 # for the node's shell
# The scripts alone, on machines with CRI-O's repository, edited units, stray binaries, a read-only /usr and kube-vip.
# lab: 0 0

scripts=$LAB_SRC/../../src/machine/scripts

# As kupgrade pastes a script together.
pasted() {
  local line file
  while IFS= read -r line; do
    if [[ $line != '. ./'* ]]; then
      printf '%s\n' "$line"
    else
      while read -r file; do pasted <"$file"; done < <(find "$scripts/${line#. ./}" -type f | sort)
    fi
  done
}

# text NAME ARGUMENT...
text() { echo "set -- $(printf "'%s' " "${@:2}")" && pasted <"$scripts/$1.sh"; }
send() { text "${@:2}" | ssh "$1" sudo sh; }

# packages VERSION SOURCE MIRROR: what the plan says.
packages() { plan_says=("$@" yes) && run=run-$((++runs)); }
runs=0
files() { on "$1" 'find /etc /usr/bin /usr/local /opt /var/lib/kupgrade -xdev ! -type d -printf "%p %T@ %s\n" 2>/dev/null | sort || true'; }
supply() { text supply "${plan_says[@]}" '' "${image:-}" '' '' | ssh "$1" sudo unshare --mount sh; }
stage() { send "$1" stage "${plan_says[@]}" "$run" '' '^none$' $'---\n{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.33.4}' >&2; }
install_on() { send "$1" install "${plan_says[@]}" "$run" >&2; }
upgrade() { stage "$1" && install_on "$1"; }

# dry_run HOST WHAT: it changes nothing, and its report is kept for the last step.
dry_run() {
  local before name value
  before=$(files "$1")
  echo "== ${plan_says[0]} $2" >>reports
  supply "$1" | while read -r name value; do base64 -d <<<"$value" | name=$name awk 'NF { print ENVIRON["name"], $0 }'; done | tee -a reports >&2
  same "files after a dry run" "$before" "$(files "$1")"
}

# are HOST VERSION PROGRAM...
are() {
  local program
  for program in "${@:3}"; do
    on "$1" "{ $program --version || $program version -o short || $program version --client; } 2>/dev/null" | grep "v$2$" >/dev/null || fail "$program on $1 is not $2"
  done
}
started() { on "$1" 'systemctl show -p ExecStart --value kubelet' | cut -d' ' -f2 | cut -d= -f2; }

step "stand-in packages, with configuration files, under a key that the nodes have an expired copy of"
drop_in=/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf
unit=/usr/lib/systemd/system/kubelet.service
export GNUPGHOME=$PWD/gnupg
mkdir -m 700 gnupg mirror
for key in stand-in stranger; do gpg -q --batch --passphrase '' --faked-system-time 20200101T000000 --quick-gen-key "$key" ed25519 sign 1y; done
gpg --export stand-in >expired.gpg
fingerprint=$(gpg --with-colons --list-keys stand-in | awk -F: '$1 == "fpr" { print $10 }')
gpg -q --batch --quick-set-expire "$fingerprint" 1y
for version in 1.32.3 1.33.4 1.34.3; do
  repository=$PWD/mirror/core:/stable:/v${version%.*}
  mkdir -p "$repository"/{deb,rpm}
  for name in kubeadm kubelet; do
    root=$PWD/build/$name-$version
    if [[ $name == kubeadm ]]; then said=v$version own=$drop_in; else said="Kubernetes v$version" own=$unit; fi
    printf '#!/bin/sh\necho %s\n' "$said" | install -D /dev/stdin "$root/usr/bin/$name"
    { cat "$LAB_SRC/files/${own##*/}" && echo "# $version"; } | install -D -m 644 /dev/stdin "$root$own"
    echo "# $version" | install -D -m 644 /dev/stdin "$root/etc/default/$name"
    printf '%s\n' "Name: $name" "Version: $version" "Release: 1" "Summary: $name" "License: none" "AutoReqProv: no" %description "$name" \
      %install "cp -a $root/. %{buildroot}" %files "/usr/bin/$name" "$own" "%config$([[ $name == kubeadm ]] || echo '(noreplace)') /etc/default/$name" >spec
    rpmbuild --quiet -bb -D "_topdir $PWD/build" -D "_rpmdir $repository/rpm" -D '__os_install_post %nil' spec
    mkdir "$root/DEBIAN"
    printf '%s\n' "Package: $name" "Version: $version-1" "Architecture: all" "Maintainer: lab" "Description: $name" >"$root/DEBIAN/control"
    echo "/etc/default/$name" >"$root/DEBIAN/conffiles"
    printf '#!/bin/sh\n[ ! -e /run/hang ] || { touch /run/hanging; sleep 100; }\n' | install /dev/stdin "$root/DEBIAN/postinst"
    dpkg-deb --build "$root" "$repository/deb" >/dev/null
  done
  createrepo_c --quiet "$repository/rpm"
  (cd "$repository/deb" && apt-ftparchive packages . >Packages && apt-ftparchive release . | gpg -u stand-in --clearsign >../InRelease && mv ../InRelease .)
  gpg --armor --export stand-in stranger >"$repository/deb/Release.key"
done
gpgconf --kill gpg-agent
python3 -m http.server --bind 10.99.0.1 --directory mirror 8000 &>/dev/null &
server=$!
trap 'kill $server' EXIT
mirror=http://10.99.0.1:8000
# The lab has no such repository, so whatever reads it fails.
crio=https://pkgs.k8s.io/addons:/cri-o:/stable:/v1.33
obs=https://pkgs.k8s.io/repositories/isv:/cri-o:/stable:/v1.32

edit() { on "$1" "for file in ${*:2}; do echo '# mine' >>\$file; done; chmod 600 $2"; }
contents() { on "$1" "stat -c '%n %a' ${*:2}; cat ${*:2}"; }

step "apt: CRI-O in Kubernetes' file and in its own, edited files, an expired key, and an install that is killed"
lab create w1 >/dev/null
keyring=/etc/apt/keyrings/stand-in.gpg
ssh w1 "sudo install -m 644 /dev/stdin $keyring" <expired.gpg
tar -c -C mirror/core:/stable:/v1.32/deb . | ssh w1 tar -xC /tmp --no-overwrite-dir --wildcards '*.deb'
list() { printf 'deb [signed-by=%s] %s/deb/ /\n' "$keyring" "$crio" "$keyring" "$1/core:/stable:/v$2"; }
on w1 "dpkg -i /tmp/*.deb >/dev/null; cd /etc/apt/sources.list.d; echo '$(list "$mirror" 1.32)' >kubernetes.list; echo 'deb $obs/deb/ /' >cri-o.list"
edit w1 "$drop_in" /etc/default/kubelet
before=$(contents w1 "$drop_in" /etc/default/kubelet)
packages 1.33.4 auto ''
dry_run w1 "apt, with edited files and an expired key"
stage w1
text install "${plan_says[@]}" "$run" | ssh w1 'cat >/tmp/install'
on w1 'touch /run/hang; systemd-run -q --unit install sh /tmp/install'
within 60 on w1 'test -e /run/hanging'
on w1 "systemctl kill -s KILL install; rm /run/hang; ! grep -q mine $drop_in"
install_on w1
are w1 1.33.4 kubeadm kubelet
same "edited files" "$before" "$(contents w1 "$drop_in" /etc/default/kubelet)"
same "a file that nobody edited" "# 1.33.4" "$(on w1 "tail -n 1 $unit")"
same "sources" "deb $obs/deb/ /"$'\n'"$(list "$mirror" 1.33)" "$(on w1 'cat /etc/apt/sources.list.d/*')"
same "keys" "$fingerprint" "$(on w1 "gpg --show-keys --with-colons $keyring" | awk -F: '$1 == "fpr" { print $10 }')"

step "apt: stanzas, a mirror, and a drop-in that was removed"
stanzas() { printf "Types: deb\nURIs: %s/deb/\nSuites: /\nSigned-By: $keyring\n\n" "$obs" "$1/core:/stable:/v$2" "$crio"; }
on w1 "rm $drop_in /etc/apt/sources.list.d/*; echo '$(stanzas https://pkgs.k8s.io 1.33)' >/etc/apt/sources.list.d/all.sources"
packages 1.34.3 auto "$mirror"
dry_run w1 "apt, with a drop-in removed"
upgrade w1
are w1 1.34.3 kubeadm kubelet
on w1 "test ! -e $drop_in"
same "sources" "$(stanzas "$mirror" 1.34)" "$(on w1 'cat /etc/apt/sources.list.d/*')"

step "apt: a key that is not the machine's is not taken"
gpg --export stranger | ssh w1 "sudo install -m 644 /dev/stdin $keyring"
exits 1 supply w1
says "packages.signingKey: $fingerprint"

step "dnf: CRI-O in Kubernetes' file, with its key, and edited files"
sections() {
  printf '[%s]\nname=any\nbaseurl=%s/rpm/\ngpgcheck=0\ngpgkey=%s/rpm/repodata/repomd.xml.key\nskip_if_unavailable=1\n' \
    cri-o "$crio" https://pkgs.k8s.io/core:/stable:/v1.32 kubernetes "$1/core:/stable:/v$2"{,} old "$obs"{,}
}
on w1 "dpkg --purge kubeadm kubelet >/dev/null; sed -i 's/^enabled.*/enabled = false/' /etc/dnf/plugins/local.conf
  mkdir -p /etc/yum.repos.d /etc/dnf/vars; echo 9 >/etc/dnf/vars/releasever; echo '$(sections "$mirror" 1.32)' >/etc/yum.repos.d/kubernetes.repo
  dnf -qy --repo kubernetes install kubeadm kubelet"
edited=("$drop_in" "$unit" /etc/default/kube{adm,let})
edit w1 "${edited[@]}"
before=$(contents w1 "${edited[@]}")
packages 1.33.4 auto ''
dry_run w1 "dnf, with edited files"
upgrade w1
same "repositories" "$(sections "$mirror" 1.33)" "$(on w1 'cat /etc/yum.repos.d/*')"
on w1 "echo '$(sections https://pkgs.k8s.io 1.33)' >/etc/yum.repos.d/kubernetes.repo"
packages 1.34.3 auto "$mirror"
dry_run w1 "dnf, with the same edits after an upgrade"
stage w1
# Killed once dnf has done its work.
text install "${plan_says[@]}" "$run" | sed 's/^trap - EXIT$/kill -9 $$/' | ssh w1 sudo sh >&2 || true
on w1 "! grep -q mine $drop_in"
install_on w1
are w1 1.34.3 kubeadm kubelet
same "edited files" "$before" "$(contents w1 "${edited[@]}")"
same "rpm's copies" /etc/default/kubelet.rpmnew "$(on w1 'ls /etc/default/*.rpm*')"
same "repositories" "$(sections "$mirror" 1.34)" "$(on w1 'cat /etc/yum.repos.d/*')"
lab destroy w1

step "copies ahead of the packages', one behind a script, and another in the unit"
lab create w2 1.32.3 >/dev/null
packages 1.33.4 auto ''
dry_run w2 "packages alone"
image=registry.k8s.io/kube-proxy:v1.33.4 dry_run w2 "an image that is there"
image=registry.k8s.io/kube-proxy:v1.33.99 dry_run w2 "an image that is not"
on w2 'mkdir -p /srv/node /opt/bin /etc/systemd/system/kubelet.service.d
  ln /usr/bin/kube{adm,let,ctl} /usr/local/bin; ln /usr/bin/kube{adm,let} /srv/node; ln -s /usr/bin/kubeadm /opt/bin; ln -s /usr/bin/true /opt/bin/kubectl
  printf "#!/bin/sh\nexec /srv/node/kubeadm \"\$@\"\n" | install /dev/stdin /usr/local/sbin/kubeadm
  printf "[Service]\nExecStart=\nExecStart=/usr/bin/nice /srv/node/kubelet\n" >/etc/systemd/system/kubelet.service.d/20-own.conf; systemctl daemon-reload'
dry_run w2 "old copies"
upgrade w2
install_on w2
are w2 1.33.4 /usr/{local/,}bin/kube{adm,let,ctl} /srv/node/kubelet kubeadm
on w2 'grep -q ^exec /usr/local/sbin/kubeadm'
same "links" "/usr/bin/kubeadm /usr/bin/true" "$(on w2 'readlink /opt/bin/*' | xargs)"
dry_run w2 "copies at the target"

step "kube-vip in a DaemonSet, beside one that is only for Services"
# systemd stands in for the kubelet, which starts a container again at once, and then after 10 s.
on w2 'cat >/srv/kube-vip <<PYTHON
#!/usr/bin/python3
import os, signal, sys
def note(what): print(os.environ["role"], what, file=open("/run/events", "a"))
signal.signal(signal.SIGTERM, lambda *_: (note("ends"), sys.exit()))
note("starts")
signal.pause()
PYTHON
  chmod +x /srv/kube-vip; ln /srv/kube-vip /srv/kube-apiserver
  pod() { systemd-run -q --slice kubepods --unit "$1" -E "role=$1" -E "cp_enable=$2" sh -c "/srv/kube-vip; sleep 1; /srv/kube-vip; sleep 10; /srv/kube-vip"; }
  pod vip true; pod services false; systemd-run -q -E role=api /srv/kube-apiserver
  echo "kind: Pod" >/etc/kubernetes/manifests/kube-apiserver.yaml'
within 10 on w2 '[[ $(wc -l </run/events) == 3 ]] && : >/run/events'
send w2 stop-control-plane "$run"
send w2 start-control-plane "$run"
within 20 on w2 '[[ $(wc -l </run/events) == 5 ]]'
same "events" "vip ends vip starts vip ends api ends vip starts" "$(on w2 'cat /run/events' | xargs)"
step "it stays when the kubelet is about to change"
text restart "$run" 1.33.4 1 '' true true true | sed 's/^bring_back$/stop_all_but_etcd; exit/' | ssh w2 sudo sh
same "events" 5 "$(on w2 'wc -l </run/events')"
lab destroy w2

step "binaries from a system extension, which makes /usr read-only"
lab create w3 >/dev/null
extension=/var/lib/extensions/kubernetes/usr
on w3 "mkdir -p $extension/{bin,lib/extension-release.d,lib/systemd/system}; echo ID=_any >$extension/lib/extension-release.d/extension-release.kubernetes
  for name in kubeadm kubelet; do curl -fsSo $extension/bin/\$name https://dl.k8s.io/release/v1.32.3/bin/linux/$(dpkg --print-architecture)/\$name; done; chmod +x $extension/bin/*
  printf '[Service]\nExecStart=/usr/bin/kubelet --config /run/config\nType=simple\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/kubelet.service
  systemctl -q enable --now systemd-sysext; systemctl daemon-reload; test ! -w /usr/bin"
packages 1.33.4 apt ''
dry_run w3 "apt, on a read-only /usr"
packages 1.33.4 auto ''
dry_run w3 "binaries on a read-only /usr"
upgrade w3
are w3 1.33.4 kubeadm kubelet "$(started w3)"
step "and again, under a kubelet that runs; then a power cut"
# It waits for its configuration.
on w3 'mkfifo /run/config; systemctl start kubelet'
pid=$(on w3 'systemctl show -p MainPID --value kubelet')
packages 1.34.3 auto ''
upgrade w3
are w3 1.33.4 "/proc/$pid/exe"
are w3 1.34.3 kubeadm kubelet "$(started w3)"
lab stop w3
lab start w3
on w3 'systemctl is-system-running --wait >/dev/null || true; test ! -w /usr/bin'
are w3 1.34.3 kubeadm kubelet "$(started w3)"
lab destroy w3

step "a new machine with a read-only /usr"
lab create w4 >/dev/null
on w4 'mount --bind -o ro /usr /usr; mount --bind -o ro /opt /opt'
packages 1.33.4 auto ''
dry_run w4 "nowhere to install"
on w4 'umount /opt'
dry_run w4 "only /opt to install in"
upgrade w4
same "the unit's kubelet" /opt/bin/kubelet "$(started w4)"
are w4 1.33.4 /opt/bin/kube{adm,let}

step "with a unit of its own, which names a kubelet that is not there"
own_unit() { on w4 "rm /opt/bin/*; printf '[Service]\nExecStart=$1 \\\\\n  --v=2\n' >/etc/systemd/system/kubelet.service; systemctl daemon-reload"; }
own_unit /srv/kubelet
dry_run w4 "a unit that names an absent kubelet"
install_on w4
are w4 1.33.4 /srv/kubelet
own_unit /usr/bin/kubelet
dry_run w4 "the same, on a read-only /usr"
install_on w4
exits 0 on w4 'systemctl show -p ExecStart kubelet'
says "=/opt/bin/kubelet --v=2 ;"

step "the dry runs' reports are those from which the tests of src/machine/supply.rs get their notes"
same "reports" "$(grep -v '^>' "$LAB_SRC/scenarios/hosts-reports.txt")" "$(<reports)"
