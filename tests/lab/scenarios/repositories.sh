# shellcheck shell=bash disable=SC2016,SC2029 # for the node's shell
# The scripts alone, with apt and dnf: the newest patch, kubeadm alone, closed repositories, signing keys and the sandbox image.
# lab: 0 0

scripts=$LAB_SRC/../../src/machine/scripts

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

# text NAME ARGUMENT...: after the variables in $given.
text() { echo "${given:-}" && echo "set -- $(printf "'%s' " "${@:2}")" && pasted <"$scripts/$1.sh"; }
decoded() { while read -r name value; do base64 -d <<<"$value" | name=$name awk 'NF { print ENVIRON["name"], $0 }'; done; }
files() { on w1 'find /etc /usr/bin /var/lib/kupgrade /var/lib/apt -xdev ! -type d -printf "%p %T@ %s\n" 2>/dev/null | sort; rpm -qa gpg-pubkey --qf "%{DESCRIPTION}"'; }

# unseen NAME ARGUMENT...: its report. What it changes is kept for the last step.
unseen() {
  local before status=0
  before=$(files)
  text "$@" | ssh w1 sudo unshare --mount sh | decoded || status=$?
  diff <(echo "$before") <(files) >>changes || true
  return "$status"
}

mirror=http://10.99.0.1:8000 source=auto switch=yes
config=$'---\n{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.33.4}'
newest() { unseen newest "$source" "$mirror" "$switch" "$@"; }
supply() { unseen supply "$1" "$source" "$mirror" "$switch" '' '' '' ''; }
stage() { text stage "$1" "$source" "$mirror" "$switch" "run-$1" '' '^none$' "$config" | ssh w1 sudo sh >&2; }
install_text() { text install "$1" "$source" "$mirror" "$switch" "run-$1"; }
install_it() { install_text "$1" | ssh w1 sudo sh >&2; }
upgrade() { stage "$1" && install_it "$1"; }
has() { same "kubeadm and kubelet" "v$1 Kubernetes v$2" "$(on w1 'kubeadm version -o short; kubelet --version' | xargs)"; }
put() { ssh w1 "sudo install -D -m 644 /dev/stdin $1"; }

step "stand-in repositories: 1.24 to 1.26 serve an expired key, 1.27 its renewed copy, and 1.28 is signed with another"
export GNUPGHOME=$PWD/gnupg
mkdir -m 700 gnupg mirror
trap 'gpgconf --kill gpg-agent; kill ${server:-}' EXIT
gpg -q --batch --passphrase '' --faked-system-time 20200101T000000 --quick-gen-key usual rsa2048 sign 1y
for key in other bystander; do gpg -q --batch --passphrase '' --quick-gen-key "$key" rsa2048 sign never; done
fingerprints() { gpg --show-keys --with-colons | awk -F: '$1 == "pub" { state = $2 == "e" ? " expired" : "" } $1 == "fpr" { print $10 state }' | sort; }
usual=$(gpg --export usual | fingerprints | cut -d' ' -f1) other=$(gpg --export other | fingerprints) bystander=$(gpg --export bystander | fingerprints)
gpg --armor --export usual >expired.asc
gpg -q --batch --quick-set-expire "$usual" 1y
for version in 1.24.1 1.25.2 1.25.10 1.25.11 1.26.1 1.27.1 1.28.1; do
  repository=$PWD/mirror/core:/stable:/v${version%.*}
  mkdir -p "$repository"/{deb,rpm}
  for name in kubeadm kubelet; do
    [[ $name-$version != kubelet-1.25.11 ]] || continue
    root=$PWD/build/$name-$version
    if [[ $name == kubeadm ]]; then said=v$version; else said="Kubernetes v$version"; fi
    printf '#!/bin/sh\necho %s\n' "$said" | install -D /dev/stdin "$root/usr/bin/$name"
    # More than the part that is fetched for its signature.
    head -c 400000 /dev/urandom | install -D -m 644 /dev/stdin "$root/usr/share/$name/padding"
    [[ $name == kubeadm ]] || install -D -m 644 -t "$root/usr/lib/systemd/system" "$LAB_SRC/files/kubelet.service"
    printf '%s\n' "Name: $name" "Version: $version" "Release: 1" "Summary: $name" "License: none" "AutoReqProv: no" %description "$name" \
      %install "cp -a $root/. %{buildroot}" %files "$(find "$root" -type f -printf '/%P\n')" >spec
    rpmbuild --quiet -bb -D "_topdir $PWD/build" -D "_rpmdir $repository/rpm" -D '__os_install_post %nil' spec
    mkdir "$root/DEBIAN"
    printf '%s\n' "Package: $name" "Version: $version-1" "Architecture: all" "Maintainer: lab" "Description: $name" >"$root/DEBIAN/control"
    dpkg-deb --build "$root" "$repository/deb" >/dev/null
  done
done
for repository in "$PWD"/mirror/core:/stable:/*; do
  key=usual
  case $repository in
    *.28) key=other && gpg --armor --export other bystander ;;
    *.27) gpg --armor --export usual bystander ;;
    *) cat expired.asc ;;
  esac >"$repository/deb/Release.key"
  (cd "$repository/deb" && apt-ftparchive packages . >Packages && apt-ftparchive release . | gpg -u "$key" --clearsign >../InRelease && mv ../InRelease .)
  rpmsign -D "_gpg_name $key" -D '__gpg /usr/bin/gpg' --addsign "$repository"/rpm/*/*.rpm &>>signing.log
  createrepo_c --quiet "$repository/rpm"
  gpg -u "$key" --armor --detach-sign "$repository/rpm/repodata/repomd.xml"
  cp "$repository/deb/Release.key" "$repository/rpm/repodata/repomd.xml.key"
done
# Stands in for Google's other repositories.
mkdir -p mirror/google/dists/cloud-sdk/main/binary-"$(dpkg --print-architecture)" mirror/google/yum
(cd mirror/google/dists/cloud-sdk && touch "$(echo main/*)/Packages" && apt-ftparchive -o APT::FTPArchive::Release::Suite=cloud-sdk release . >../Release && mv ../Release .)
createrepo_c --quiet mirror/google/yum
python3 -m http.server --bind 10.99.0.1 --directory mirror 8000 &>/dev/null &
server=$!
stable=$mirror/core:/stable:

# without PATH COMMAND...: while the mirror lacks it.
without() { mv "mirror/core:/stable:/$1" hidden && "${@:2}" && mv hidden "mirror/core:/stable:/$1"; }
without_gpg() { on w1 'mv /usr/bin/gpg /srv' && "$@" && on w1 'mv /srv/gpg /usr/bin'; }

# What apt and dnf have in common, on a machine at 1.24.1 that has the expired key. PLACE is where, and KEYS prints what is there.
# keys_are_kept_right PLACE KEYS
keys_are_kept_right() {
  step "$source: an expired key is renewed from a later minor's repository"
  same "versions" $'offered:1.25 1.25.2\noffered:1.25 1.25.10\noffered:1.27 1.27.1' "$(newest 1.25 1.27)"
  without v1.27 exits 1 supply 1.25.10
  says "^error: .*$usual, has expired, and no renewed copy"
  without_gpg exits 1 supply 1.25.10
  says "^error: .*has expired; install gpg"
  exits 0 supply 1.25.10
  says "^renewed-keys $1$"
  never_says added-keys

  step "$source: kubeadm alone, and then the rest"
  given=only_kubeadm=yes upgrade 1.25.10
  has 1.25.10 1.24.1
  same "keys" "$usual" "$(on w1 "$2" | fingerprints)"
  exits 0 supply 1.27.1
  never_says -keys
  upgrade 1.27.1
  has 1.27.1 1.27.1

  step "$source: another key is taken only if the plan names it"
  exits 1 supply 1.28.1
  says "^error: .*signed with the key $other.*packages.signingKey: $other"
  given=signing_key=$bystander exits 1 stage 1.28.1
  says "packages.signingKey: $other"
  same "keys" "$usual" "$(on w1 "$2" | fingerprints)"
  given=signing_key=$other exits 0 supply 1.28.1
  says "^added-keys $1$"
  never_says renewed-keys
  given=signing_key=$other upgrade 1.28.1
  has 1.28.1 1.28.1
  same "keys" "$(printf '%s\n' "$usual" "$other" | sort)" "$(on w1 "$2" | fingerprints)"
}

lab create w1 >/dev/null
source=apt keyring=/etc/apt/keyrings/usual.gpg
apt_starts_at_1.24() {
  on w1 "rm -rf /var/lib/kupgrade /etc/apt/sources.list.d/*; cd /tmp
    for name in kubeadm kubelet; do curl -fsSO $stable/v1.24/deb/\${name}_1.24.1-1_all.deb; done; dpkg -i kube*.deb &>/dev/null; apt-mark hold kubeadm kubelet >/dev/null"
}
apt_starts_at_1.24
gpg --dearmor <expired.asc | put "$keyring"
echo "deb [signed-by=$keyring] $stable/v1.24/deb/ /" | put /etc/apt/sources.list.d/kubernetes.list

step "apt: what is on offer, also where the repository is not switched"
exits 0 newest 1.28 1.29
says "^failure:1.28 .*packages.signingKey: $other"
says "^failure:1.29 apt cannot read the repository for Kubernetes 1.29: .*Release file"
same "versions" $'offered:1.24 1.24.1\nfailure:1.25 apt\'s repositories have no release of Kubernetes 1.25' "$(switch='' newest 1.24 1.25)"
keys_are_kept_right "$keyring" "cat $keyring"
same "holds" "kubeadm kubelet" "$(on w1 'apt-mark showhold' | xargs)"
on w1 'apt-get -qq update --error-on=any'

step "apt: keyrings that no entry names"
apt_starts_at_1.24
echo "deb $stable/v1.24/deb/ /" | put /etc/apt/sources.list.d/kubernetes.list
{ gpg --dearmor <expired.asc && gpg --export bystander; } | put /etc/apt/trusted.gpg
put /etc/apt/trusted.gpg.d/usual.asc <expired.asc
same "renewed" $'renewed-keys /etc/apt/trusted.gpg\nrenewed-keys /etc/apt/trusted.gpg.d/usual.asc' "$(supply 1.25.10 | grep -e -keys)"
upgrade 1.25.10
same "keys" "$(printf '%s\n' "$usual" "$bystander" | sort)" "$(on w1 'cat /etc/apt/trusted.gpg' | fingerprints)"
on w1 'apt-get -qq update --error-on=any'
given=signing_key=$other upgrade 1.28.1
same "keys" "$other" "$(on w1 'cat /etc/apt/trusted.gpg.d/kubernetes-*' | fingerprints)"
on w1 'apt-get -qq update --error-on=any; rm /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/{usual,kubernetes}*'

step "apt: the closed repository, in files that have other entries"
apt_starts_at_1.24
closed='deb https://apt.kubernetes.io/ kubernetes-xenial main'
printf %s "$closed" | put /etc/apt/sources.list.d/kubernetes.list
printf 'deb [trusted=yes] %s/google %s main\n' "$mirror" kubernetes-xenial "$mirror" cloud-sdk | put /etc/apt/sources.list
stanza() { printf '%s\n' "Types: deb" "URIs: $1" "Suites: $2" "Components: main" "Trusted: yes"; }
{ stanza https://apt.kubernetes.io kubernetes-xenial-unstable && echo && stanza "$mirror/./google" 'kubernetes-xenial cloud-sdk'; } | put /etc/apt/sources.list.d/all.sources
same "versions" "offered:1.26 1.26.1" "$(newest 1.26)"
same "the report" "$(printf 'closed-repositories /etc/apt/sources.list%s\n' '' .d/kubernetes.list .d/all.sources)" "$(supply 1.26.1 | grep -e ^closed -e -keys)"
upgrade 1.26.1
install_it 1.26.1
has 1.26.1 1.26.1
same "kubernetes.list" "# $closed"$'\n'"deb [signed-by=/etc/apt/keyrings/kubernetes-apt-keyring.asc] $stable/v1.26/deb/ /" "$(on w1 'cat /etc/apt/sources.list.d/kubernetes.list')"
same "the others" "deb [trusted=yes] $mirror/google cloud-sdk main"$'\n'"$(stanza "$mirror/./google" cloud-sdk)" \
  "$(on w1 'grep -h "^[^#]" /etc/apt/sources.list /etc/apt/sources.list.d/all.sources')"
on w1 'apt-get -qq update --error-on=any'

source=dnf
section() { printf '%s\n' "[$1]" name=any "baseurl=$2" "${@:3}"; }
dnf_starts_at_1.24() {
  on w1 "rm -rf /var/lib/kupgrade /etc/yum.repos.d/*; rpm -qa gpg-pubkey | xargs -r rpm -e
    rpm -U --quiet --force --nosignature $stable/v1.24/rpm/$(uname -m)/kube{adm,let}-1.24.1-1.$(uname -m).rpm"
}
on w1 "dpkg --purge --force-hold kubeadm kubelet &>/dev/null; sed -i 's/^enabled.*/enabled = false/' /etc/dnf/plugins/local.conf
  mkdir -p /etc/dnf/vars; echo 9 >/etc/dnf/vars/releasever"
rpm_keys='rpm -qa gpg-pubkey --qf "%{DESCRIPTION}\n"'
dnf_has_expired_key() {
  dnf_starts_at_1.24
  put /srv/expired.asc <expired.asc
  on w1 'rpmkeys --import /srv/expired.asc'
  section kubernetes "$stable/v1.24/rpm/" gpgcheck=1 "gpgkey=$stable/v1.24/rpm/repodata/repomd.xml.key" "$@" | put /etc/yum.repos.d/kubernetes.repo
}
dnf_has_expired_key
keys_are_kept_right "rpm's database" "$rpm_keys"

step "dnf: with repo_gpgcheck, and killed between erasing the old key and importing the new"
dnf_has_expired_key repo_gpgcheck=1
text stage 1.25.10 dnf "$mirror" yes run-1.25.10 '' '^none$' "$config" | sed 's/^  passes 30 rpmkeys --import/kill -9 $$;&/' | ssh w1 sudo sh >&2 || true
same "keys" "" "$(on w1 "$rpm_keys")"
upgrade 1.25.10
same "keys" "$usual" "$(on w1 "$rpm_keys" | fingerprints)"

step "dnf: the closed repository, in a file that has another"
dnf_starts_at_1.24
closed=$(section kubernetes 'https://apt.kubernetes.io/repos/kubernetes-el7-$basearch' skip_if_unavailable=0 gpgkey=https://apt.kubernetes.io/a.gpg '  https://apt.kubernetes.io/b.gpg')
sdk=$(section google-cloud-sdk "$mirror/google/yum")
printf '%s\n' "$closed" "$sdk" | put /etc/yum.repos.d/kubernetes.repo
same "versions" "failure:1.26 dnf's repositories have no release of Kubernetes 1.26" "$(switch='' newest 1.26)"
same "versions" "offered:1.26 1.26.1" "$(newest 1.26)"
same "the report" "closed-repositories /etc/yum.repos.d/kubernetes.repo" "$(supply 1.26.1 | grep -e ^closed -e -keys)"
upgrade 1.26.1
install_it 1.26.1
has 1.26.1 1.26.1
same "sections" "# [kubernetes] [google-cloud-sdk] [kubernetes]" "$(on w1 'grep -F [ /etc/yum.repos.d/kubernetes.repo' | xargs)"
same "keys" "$usual" "$(on w1 "$rpm_keys" | fingerprints)"
on w1 'dnf -q makecache'
lab destroy w1

step "the release's binaries: what is on offer, and kubeadm alone"
lab create w1 1.32.3 >/dev/null
mirror='' source=binary
same "versions" $'offered:1.33 1.33.4\nfailure:1.99 cannot fetch https://dl.k8s.io/release/stable-1.99.txt' "$(newest 1.33 1.99)"
same "versions" $'offered:1.32 1.32.3\nfailure:1.33 packages are preinstalled, and this machine has kubeadm 1.32.3' "$(source=preinstalled newest 1.32 1.33)"
toml=/etc/containerd/config.toml
pause=registry.k8s.io/pause:3.10
drained="is_drained=yes pause_config='$config'"
set_image() { on w1 "sed -i 's#^sandbox_image = .*#sandbox_image = \"$1\" \\# mine#' $toml"; }
image_is() { same "the sandbox image" "sandbox_image = \"$1\" # mine" "$(on w1 "grep ^sandbox_image $toml")"; }
runtime_pid() { on w1 'systemctl show -p MainPID --value containerd'; }
set_image k8s.gcr.io/pause:3.6
given="only_kubeadm=yes $drained" upgrade 1.33.4
source=preinstalled given=only_kubeadm=yes upgrade 1.33.4
has 1.33.4 1.32.3
image_is k8s.gcr.io/pause:3.6

step "the sandbox image stays on a node that is not drained, and where it is newer or the operator's own"
exits 0 supply 1.33.4
says "^sandbox-image $toml k8s.gcr.io/pause:3.6$"
pid=$(runtime_pid)
upgrade 1.33.4
image_is k8s.gcr.io/pause:3.6
source=preinstalled
for image in "$pause" registry.k8s.io/pause:3.11 example.com/pause:3.6 "registry.k8s.io/pause:3.6@sha256:$(printf %064d 0)"; do
  set_image "$image"
  given=$drained install_it 1.33.4
  image_is "$image"
done
same "containerd's process" "$pid" "$(runtime_pid)"

step "an older one is moved, also by a job that is killed before the restart"
set_image registry.k8s.io/pause:3.9
given=$drained install_text 1.33.4 | sed 's/^reload_runtime() {$/& kill -9 $$/' | ssh w1 sudo sh >&2 || true
image_is "$pause"
same "containerd's process" "$pid" "$(runtime_pid)"
given=$drained exits 0 install_it 1.33.4
says '^\+ systemctl restart containerd$'
given=$drained exits 0 install_it 1.33.4
never_says 'restart containerd'
set_image k8s.gcr.io/pause:3.10
given=$drained install_it 1.33.4
image_is "$pause"

step "the file is put back if containerd does not start with it"
set_image k8s.gcr.io/pause:3.6
before=$(on w1 "cat $toml")
printf '%s\n' '[Service]' "ExecStartPre=/usr/bin/grep -q pause:3.6 $toml" | put /etc/systemd/system/containerd.service.d/picky.conf
given=$drained exits 1 install_it 1.33.4
says "^error: containerd did not answer"
same "$toml" "$before" "$(on w1 "cat $toml")"
on w1 'systemctl -q is-active containerd; rm /etc/systemd/system/containerd.service.d/picky.conf'

step "an imported file has the last word"
printf '%s\n' 'version = 2' '[plugins."io.containerd.grpc.v1.cri"]' "  sandbox_image = 'registry.k8s.io/pause:3.8'" | put /etc/containerd/conf.d/pause.toml
on w1 "sed -i '1a imports = [\"/etc/containerd/conf.d/*.toml\"]' $toml"
given=$drained install_it 1.33.4
image_is k8s.gcr.io/pause:3.6
exits 0 supply 1.33.4
says "^sandbox-image /etc/containerd/conf.d/pause.toml $pause$"

step "a runtime that lacks the usual interface is asked through v1alpha2"
text stage 1.33.4 "$source" '' yes run-1.33.4 '' /kube-proxy: "$config" | sed 's/^  grpc v1 /  grpc v0 /' | ssh w1 sudo sh
exits 0 on w1 'ctr -n k8s.io images ls -q'
says kube-proxy:v1.33.4

step "CRI-O is reloaded, with containerd behind its socket"
printf '%s\n' '[crio.image]' '# pause_image = "example.com/pause:1"' 'pause_image = "registry.k8s.io/pause:3.9"' | put /etc/crio/crio.conf.d/10-pause.conf
printf '%s\n' '[Service]' 'ExecStart=/usr/bin/sleep infinity' 'ExecReload=/usr/bin/touch /run/reloaded' | put /etc/systemd/system/crio.service
echo 'KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=unix:///run/crio/crio.sock"' | put /var/lib/kubelet/kubeadm-flags.env
on w1 'mkdir /run/crio; ln -s ../containerd/containerd.sock /run/crio/crio.sock; systemctl start crio'
given=$drained install_it 1.33.4
same "CRI-O's image" "pause_image = \"$pause\"" "$(on w1 'test -e /run/reloaded; grep ^pause /etc/crio/crio.conf.d/*')"

step "no dry run has changed anything"
same "changes" "" "$(<changes)"
