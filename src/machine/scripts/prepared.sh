# prepared RUN: the manifests that a restore is to start the control plane from.
. ./lib.sh
work_in "$1"
. ./restore-lib.sh
for name in etcd $components; do emit_file "manifest:$name" "$prepared$manifests/$name.yaml"; done
