# stop RUN ASIDE: ends the jobs of other runs, and then etcd and the other three components, at once: what they
# write from now on is discarded anyway. ASIDE is the start of the name of a new directory.
. ./lib.sh
work_in "$1"
make_work
. ./restore-lib.sh

for lock in /var/lib/kupgrade/[0-9]*/private/jobs/*/lock; do
  case $lock in "$private"/*) continue ;; esac
  if [ ! -e "$lock" ] || flock -sn "$lock" true; then continue; fi
  # A job's first process stays in its directory, and leads a session. A package manager is left to finish.
  case $lock in */install/lock) ;; *)
    find /proc/[0-9]*/cwd -maxdepth 0 -lname "${lock%/*}" 2>/dev/null | cut -d/ -f3 | while read -r leader; do
      grep -lsE "^[0-9]+ \(.*\) . [0-9]+ [0-9]+ $leader " /proc/[0-9]*/stat | cut -d/ -f3 | xargs -r kill -KILL 2>/dev/null || true
    done
    ;;
  esac
  flock -s -w 600 "$lock" true || fail "a job of another run is still running"
done

if [ ! -f "$aside_file" ]; then
  (umask 077 && mkdir -p "${2%/*}" && mktemp -d "$2-$(date -u +%Y%m%d-%H%M%S)-XXX") >"$aside_file.new"
  commit "$aside_file"
fi
[ -f "$prepared$manifests/kube-apiserver.yaml" ] || exit 0

. ./static-pods.sh
run systemctl stop kubelet
{ for name in etcd $components; do echo "$manifests/$name.yaml"; done && component_manifests "$manifests"; } | while IFS= read -r file; do
  keep_aside "$file"
  [ ! -e "$file" ] || run rm "$file"
done
# Of what another run has set aside, only the other static pods come back.
for file in /var/lib/kupgrade/[0-9]*/private/stopped/*; do
  case ${file##*/} in etcd.yaml | kube-apiserver.yaml | kube-controller-manager.yaml | kube-scheduler.yaml) rm "$file" ;; esac
done
for stopped in /var/lib/kupgrade/[0-9]*/private/stopped; do bring_back; done
sync "$manifests"
for process in kube-apiserver kube-controller kube-scheduler; do
  signal KILL "$process"
  end "$process" 100
done
# The machine may run another etcd.
etcd_urls=$(manifests=$prepared$manifests flag_of etcd advertise-client-urls)
for pid in $(pids_of etcd); do
  ! grep -qsF -- "$etcd_urls" "/proc/$pid/cmdline" || { kill -KILL "$pid" && within 100 test ! -s "/proc/$pid/exe"; } || true
done
port=${etcd_urls%%,*}
within 100 port_is_closed "${port##*:}" || fail "etcd does not stop"
