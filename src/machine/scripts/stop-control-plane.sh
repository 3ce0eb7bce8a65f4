# stop-control-plane RUN
. ./lib.sh
work_in "$1"
make_work
. ./static-pods.sh
stop_all_but_etcd
