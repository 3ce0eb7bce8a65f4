# installation RUN JOB...: what this machine has of Kubernetes just now.
. ./lib.sh
work_in "$1"
shift
. ./job-lib.sh
emit_identity
# The jobs come first: what one of them leaves is there by the time that it has ended.
for name; do
  job=$private/jobs/$name
  [ ! -d "$job" ] || job_state 0 | emit "job:$name"
done
# While its certificate is being renewed, by the run or by hand, a kubelet has no kubeconfig, and its pods
# go on. Only a reset removes their directories, which are named by UID.
set -- /var/lib/kubelet/pods/*-*
if [ -f /etc/kubernetes/kubelet.conf ] || [ -d "$1" ] || { [ -f /etc/kubernetes/bootstrap-kubelet.conf ] && [ -d "$private/kubelet" ]; }; then
  affirm joined
fi
! systemctl --quiet is-active kubelet || affirm kubelet-runs
kubelet --version 2>/dev/null | cut -d' ' -f2 | emit kubelet
emit_api_server_image
