# etcd-call CERTIFICATES_DIR PATH BODY: one call to this machine's member.
. ./lib.sh
certificates=$1 marked=yes
. ./etcd-lib.sh
reply=$(etcd -m 10 -d "$3" "$own_url$2")
printf %s "$reply" | emit reply
