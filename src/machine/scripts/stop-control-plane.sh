# shellcheck shell=sh
# stop-control-plane RUN: stops every static pod but etcd.
. ./lib.sh
work_in "$1"
make_work
. ./static-pods.sh

for other in "$manifests"/*; do
  case ${other##*/} in etcd.yaml | kube-apiserver.yaml) ;; *) set_aside "$other" ;; esac
done
stop_controllers
# They need the API server to hand on a virtual IP.
for process in kube-vip keepalived; do
  ! grep -qs "$process" "$stopped"/* || within 100 has_ended "$process" || true
done
stop_api_server
