# What every script on a node starts with. kupgrade pastes each `. ./FILE` in before it sends a
# script, and sets the arguments inside the shell, so that none reaches a process list.
# shellcheck disable=SC2034 # each script uses some of these
set -eu
umask 022
export LC_ALL=C PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:$PATH"
cd /

manifests=/etc/kubernetes/manifests
components="kube-apiserver kube-controller-manager kube-scheduler"
# The start of the name of each static pod that is kupgrade's own.
probe=kupgrade-probe

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# run COMMAND...: for one that the run's log shows, and a dry run lists beforehand.
run() {
  trace "$@"
  "$@"
}
# A full disk, or a connection that has gone, must not keep the command from running.
trace() { (program=${1##*/} && shift && printf '+ %s %s\n' "$program" "$*" >&2) || true; }

# within TENTHS COMMAND...
within() {
  tenths=$1
  shift
  until "$@"; do
    [ $((tenths -= 1)) -gt 0 ] || return 1
    sleep 0.1
  done
}

# passes SECONDS COMMAND...: for a command that takes time itself.
passes() {
  deadline=$(($(date +%s) + $1))
  shift
  until "$@"; do
    [ "$(date +%s)" -lt "$deadline" ] || return 1
    sleep 0.2
  done
}

# commit FILE: puts FILE.new in its place, so that a power cut leaves the one or the other.
commit() { sync "$1.new"; mv "$1.new" "$1"; }

# rewrite FILE FILTER...: the filter is given the file's name.
rewrite() {
  rewritten=$(readlink -f "$1") original=$1
  shift
  cp -a --remove-destination "$rewritten" "$rewritten.new"
  "$@" "$original" >"$rewritten.new"
  commit "$rewritten"
}

# etcd ends a snapshot with the SHA-256 of all that comes before.
is_whole_snapshot() { [ "$(head -c -32 "$1" | sha256sum | cut -d' ' -f1)" = "$(tail -c 32 "$1" | od -An -vtx1 | tr -d ' \n')" ]; }

# A symbolic link is of no use without the file that it leads to.
with_link_targets() { while IFS= read -r file; do printf '%s\n' "$file"; [ ! -L "$file" ] || [ ! -f "$file" ] || readlink -f "$file"; done; }

# emit NAME: reports standard input as one line.
emit() { printf '%s %s\n' "$1" "$(base64 -w0)"; }
affirm() { echo yes | emit "$1"; }
emit_file() { [ ! -f "$2" ] || emit "$1" <"$2"; }

emit_identity() {
  uname -n | emit hostname
  emit_file machine-id /etc/machine-id
  emit boot-id </proc/sys/kernel/random/boot_id
}

image_of() { sed -n "s/^[ -]*image: *[\"']\{0,1\}\([^\"' ]*\).*/\1/p" "$1" | tr -d '\r' | head -n 1; }
emit_api_server_image() { image_of "$manifests/kube-apiserver.yaml" 2>/dev/null | emit api-server-image; }

# work_in RUN: the directory for all that a run puts on this machine, and the staged kubeadm if there is one.
work_in() {
  work=/var/lib/kupgrade/$1
  private=$work/private kubeadm=$work/kubeadm
  [ -x "$kubeadm" ] || kubeadm=kubeadm
}

make_work() {
  mkdir -p "$work"
  # Two scripts may get here together.
  (umask 077 && mkdir -p "$private")
}

# A directory that goes when the script ends.
make_scratch() {
  scratch=$(mktemp -d /run/kupgrade.XXXXXX)
  trap 'rm -rf "$scratch"' EXIT
}

# For a script that has a mount namespace of its own: a directory in memory that nothing else on
# the machine ever sees, and that goes even if the script is killed.
make_unseen_scratch() {
  mount -t tmpfs -o mode=1777 kupgrade /tmp
  export TMPDIR=/tmp
  scratch=/tmp
}

# flag_of COMPONENT FLAG: a flag's value in one of kubeadm's manifests.
flag_of() { sed -n "s/^ *- ['\"]\{0,1\}--$2=\([^'\"]*\).*/\1/p" "$manifests/$1.yaml" | head -n 1; }

kubelet_pid() { systemctl show -p MainPID --value kubelet; }
kubelet_arguments() {
  tr '\0' '\n' 2>/dev/null <"/proc/$(kubelet_pid)/cmdline" || true
}

# The file that the kubelet reads, which need not be the one that kubeadm writes.
kubelet_config_file() {
  kubelet_arguments | tr '\n' ' ' | sed -n 's/.* --config[= ]\([^ ]*\).*/\1/p' | grep . || echo /var/lib/kubelet/config.yaml
}

# The host's own processes by that name, and not those of a cluster that runs in pods.
pids_of() {
  grep -lsx "$1" /proc/[0-9]*/comm | cut -d/ -f3 | while read -r pid; do
    [ "$(readlink "/proc/$pid/ns/net")" != "$(readlink /proc/self/ns/net)" ] || echo "$pid"
  done
}

# A serving certificate that the kubelet has signed itself comes with its own CA, and lasts a year.
has_self_signed_kubelet() { [ "$(grep -cs 'BEGIN CERTIFICATE' /var/lib/kubelet/pki/kubelet.crt)" = 2 ]; }

# kubeconfig_value FILE KEY
kubeconfig_value() { sed -n "s/^ *$2: *\"\{0,1\}\([^\"]*\).*/\1/p" "$1" | head -n 1; }
server_in() { kubeconfig_value "$1" server; }

# set_server KUBECONFIG URL
# shellcheck disable=SC2016 # for awk
set_server() { rewrite "$1" env "server=$2" awk '/^ *server:/ && !seen++ { sub(/server:.*/, ""); $0 = $0 "server: " ENVIRON["server"] } 1'; }

# The kubelet's unit, with its drop-ins and its environment files.
kubelet_unit_files() {
  systemctl show -p FragmentPath,DropInPaths,EnvironmentFiles kubelet | tr ' =' '[\n*]' | grep '^/' || true
}

# kubeadm would copy a proxy's variables into the manifests and kube-proxy, and send the API's requests there.
forget_environment() {
  for variable in $(env | sed -n 's/^\([A-Za-z0-9_]*_[Pp][Rr][Oo][Xx][Yy]\)=.*/\1/p') KUBECONFIG; do unset "$variable"; done
}

# use_kubeadm VERSION
use_kubeadm() {
  forget_environment
  [ "$("$kubeadm" version -o short)" = "v$1" ] || fail "kubeadm $1 is neither staged nor installed on this machine"
}

# kubeadm_upgrade ARGUMENT...: it leaves copies of etcd's data and of the manifests in $kubeadm_tmp, for
# good. Those that it makes here are noted, so that the clean-up takes them and nobody else's.
kubeadm_tmp=/etc/kubernetes/tmp
kubeadm_upgrade() {
  note_kubeadm_backups
  list_kubeadm_backups >"$private/tmp-before.new"
  commit "$private/tmp-before"
  status=0
  pad_kubelet_flags
  run "$kubeadm" "$@" || status=$?
  drop_kubelet_flags "$padding"
  note_kubeadm_backups
  # Also after a failure: the next try would take kubeadm's address for the operator's.
  [ -z "${kubelet_server:-}" ] || keep_kubelet_server "$kubelet_server"
  return "$status"
}

# kubeadm 1.35.0 fails on a file with no flag, such as it leaves itself. This one changes nothing.
flags_file=/var/lib/kubelet/kubeadm-flags.env padding=exit-on-lock-contention=false
pad_kubelet_flags() {
  [ ! -f "$flags_file" ] || grep -qe -- "$flags_file" || sed -i "s/^\(KUBELET_KUBEADM_ARGS=\).*/\1\"--$padding\"/" "$flags_file"
}

# drop_kubelet_flags NAME...
drop_kubelet_flags() {
  for dropped; do
    grep -qsE -e "--${dropped}[= \"]" "$flags_file" || continue
    sed -E "s/--$dropped(=[^ \"]*| [^- \"][^ \"]*)?([ \"])/\2/g; s/=\" +/=\"/; s/ +([ \"])/\1/g" "$flags_file" >"$flags_file.new"
    commit "$flags_file"
  done
}

# A kubelet may not start on the state that one of a later minor has saved.
forget_kubelet_state() {
  [ -z "${goes_back_a_minor:-}" ] || rm -f /var/lib/kubelet/*_manager_state /var/lib/kubelet/*_pods_state
}

list_kubeadm_backups() { [ ! -d "$kubeadm_tmp" ] || find "$kubeadm_tmp/" -mindepth 1 -maxdepth 1 -name 'kubeadm-*'; }

note_kubeadm_backups() {
  [ -f "$private/tmp-before" ] || return 0
  list_kubeadm_backups | grep -vxFf "$private/tmp-before" >>"$private/tmp-own" || true
  rm "$private/tmp-before"
}

# runtime_socket SOCKET: that one if a runtime listens there, or else whichever usual one is there.
runtime_socket() {
  for candidate in "${1#unix://}" /var/run/containerd/containerd.sock /var/run/crio/crio.sock /var/run/cri-dockerd.sock; do
    if [ -S "$candidate" ]; then
      echo "unix://$candidate"
      return
    fi
  done
  echo "${1:-unix:///var/run/containerd/containerd.sock}"
}

# last_words SINCE: the end of the log of each component that is not running.
last_words() {
  for component in etcd $components; do
    if [ ! -f "$manifests/$component.yaml" ] || grep -qsx "$(echo "$component" | cut -c1-15)" /proc/[0-9]*/comm; then continue; fi
    find /var/log/pods -path "*/kube-system_$component-*/$component/*.log" -newermt "@$1" -printf '%T@ %p\n' | sort -n | tail -n 1 | cut -d' ' -f2- |
      xargs -r tail -n 3 | cut -d' ' -f4- | sed "s/^/$component: /"
  done
}
