# start-control-plane RUN: puts back the manifests that were set aside.
. ./lib.sh
work_in "$1"
. ./static-pods.sh
bring_back
