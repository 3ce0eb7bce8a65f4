# The deprecated APIs that this machine's own API server has been asked for since it started.
. ./lib.sh
. ./api-lib.sh
make_unseen_scratch
[ "$(api_get /metrics)" = 200 ] || fail "the API server does not give its metrics"
grep '^apiserver_requested_deprecated_apis{' "$scratch/body" | emit requested
