# shellcheck disable=SC2154 # the caller sets $scratch
# This machine's own API server, as its admin.conf.

# api_get PATH|URL [CURL_OPTION...]: prints the status code, and leaves the answer in $scratch/body.
api_get() {
  for part in certificate-authority client-certificate client-key; do
    [ -s "$scratch/$part" ] || sed -n "s/^ *$part-data: *//p" /etc/kubernetes/admin.conf | base64 -d >"$scratch/$part"
  done
  address=$(flag_of kube-apiserver advertise-address)
  case $address in *:*) address="[$address]" ;; esac
  url=$1
  shift
  case $url in /*) url=https://$address:$(flag_of kube-apiserver secure-port)$url ;; esac
  curl -gsS -m 5 --noproxy '*' -o "$scratch/body" -w '%{http_code}' --cacert "$scratch/certificate-authority" \
    --cert "$scratch/client-certificate" --key "$scratch/client-key" "$@" "$url"
}

# Of the last answer, as a field of JSON.
resource_version() { grep -o '"resourceVersion": *"[0-9]*"' "$scratch/body"; }

# api_send METHOD PATH BODY
api_send() {
  case $1 in
    GET) api_get "$2" -m 12 ;;
    PATCH) printf %s "$3" | api_get "$2" -m 20 -X PATCH -H 'Content-Type: application/merge-patch+json' --data-binary @- ;;
    *) printf %s "$3" | api_get "$2" -m 20 -X "$1" -H 'Content-Type: application/json' --data-binary @- ;;
  esac
}
