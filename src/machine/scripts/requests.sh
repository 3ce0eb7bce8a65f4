# requests LINES: each is `METHOD PATH BODY`, for this machine's own API server.
. ./lib.sh
. ./api-lib.sh
[ -f "$manifests/kube-apiserver.yaml" ] || fail "this machine has no API server"
make_unseen_scratch
number=0
printf '%s\n' "$1" | while read -r method path body; do
  case $method:$path in GET:* | *dryRun=All) ;; *) trace curl -X "$method" "$path" ;; esac
  code=$(api_send "$method" "$path" "$body")
  echo "$code" | emit "code:$number"
  emit "body:$number" <"$scratch/body"
  number=$((number + 1))
done
