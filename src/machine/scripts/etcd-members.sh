# etcd-members CERTIFICATES_DIR: the members, and each one's own word on its health.
. ./lib.sh
certificates=$1
. ./etcd-lib.sh
members=$(etcd -m 3 -d '{}' "$own_url/v3/cluster/member/list")
printf %s "$members" | emit reply
for url in $(printf %s "$members" | grep -oE '"clientURLs": *\["[^"]+' | sed 's/.*"//'); do
  { etcd -m 3 -d '{}' "$url/v3/maintenance/status" && etcd -m 3 "$url/health"; } 2>&1 | emit "member:$url" &
done
wait
