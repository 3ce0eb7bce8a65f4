# api PATH|URL...: asks an API server, this machine's own unless told otherwise, and reports the last answer.
. ./lib.sh
. ./api-lib.sh
[ -f "$manifests/kube-apiserver.yaml" ] || fail "this machine has no API server"
make_scratch
for path; do
  code=$(api_get "$path")
  [ "$code" = 200 ] || fail "${path%%\?*} answers $code: $(grep -m 1 -E '^\[-\]|"message"' "$scratch/body" | cut -c1-300)"
done
emit body <"$scratch/body"
