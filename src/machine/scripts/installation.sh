# shellcheck shell=sh
# installation RUN JOB...: what this machine has of Kubernetes just now.
. ./lib.sh
work_in "$1"
shift
. ./job-lib.sh
emit_identity
# The jobs come first: what one of them leaves is there by the time that it has ended.
for name; do job=$private/jobs/$name job_state 0 | emit "job:$name"; done
# While its certificate is being renewed, a kubelet has only the bootstrap file.
if [ -f /etc/kubernetes/kubelet.conf ] || { [ -f /etc/kubernetes/bootstrap-kubelet.conf ] && [ -d "$private/kubelet" ]; }; then
  echo yes | emit joined
fi
! systemctl --quiet is-active kubelet || echo yes | emit kubelet-runs
kubelet --version 2>/dev/null | cut -d' ' -f2 | emit kubelet
emit_api_server_image
