# shellcheck shell=sh
# api PATH...: asks this machine's own API server, as its admin.conf, and prints the last answer.
. ./lib.sh
[ -f "$manifests/kube-apiserver.yaml" ] || fail "this machine has no API server"
make_scratch
for part in certificate-authority client-certificate client-key; do
  sed -n "s/^ *$part-data: *//p" /etc/kubernetes/admin.conf | base64 -d >"$scratch/$part"
done
address=$(flag_of kube-apiserver advertise-address)
case $address in *:*) address="[$address]" ;; esac
for path; do
  code=$(curl -gsS -m 5 --noproxy '*' -o "$scratch/body" -w '%{http_code}' --cacert "$scratch/certificate-authority" \
    --cert "$scratch/client-certificate" --key "$scratch/client-key" "https://$address:$(flag_of kube-apiserver secure-port)$path")
  [ "$code" = 200 ] || fail "${path%%\?*} answers $code: $(grep -m 1 -E '^\[-\]|"message"' "$scratch/body" | cut -c1-300)"
done
emit body <"$scratch/body"
