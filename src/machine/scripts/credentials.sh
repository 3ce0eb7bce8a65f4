# credentials SECONDS PEM RENEWS_SERVING: restarts the kubelet, with that client certificate and key unless PEM is empty.
. ./lib.sh
seconds=$1
make_scratch
. ./kubelet-lib.sh
pki=/var/lib/kubelet/pki
current=$pki/kubelet-client-current.pem

if [ -n "$2" ]; then
  file=$pki/kubelet-client-$(date -u +%Y-%m-%d-%H-%M-%S).pem
  mkdir -p "$pki"
  (umask 077 && printf '%s\n' "$2" >"$file")
  sync "$file"
  ln -sf "$file" "$current.new"
  mv "$current.new" "$current"
  # From there, the kubelet can rotate it.
  rewrite /etc/kubernetes/kubelet.conf sed -E "s#^( *client-(certificate|key))(-data)?:.*#\1: $current#"
fi
# It makes these anew if they are missing.
if "$3" && has_self_signed_kubelet; then rm -f "$pki/kubelet.crt" "$pki/kubelet.key"; fi
restart_kubelet
kubelet_comes_up || fail "the kubelet does not come up: $(kubelet_last_words)"
