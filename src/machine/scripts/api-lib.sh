# shellcheck shell=sh disable=SC2154 # the caller sets $scratch
# This machine's own API server, as its admin.conf.

# api_get PATH|URL: prints the status code, and leaves the answer in $scratch/body.
api_get() {
  for part in certificate-authority client-certificate client-key; do
    [ -s "$scratch/$part" ] || sed -n "s/^ *$part-data: *//p" /etc/kubernetes/admin.conf | base64 -d >"$scratch/$part"
  done
  address=$(flag_of kube-apiserver advertise-address)
  case $address in *:*) address="[$address]" ;; esac
  case $1 in /*) set -- "https://$address:$(flag_of kube-apiserver secure-port)$1" ;; esac
  curl -gsS -m 5 --noproxy '*' -o "$scratch/body" -w '%{http_code}' --cacert "$scratch/certificate-authority" \
    --cert "$scratch/client-certificate" --key "$scratch/client-key" "$1"
}
