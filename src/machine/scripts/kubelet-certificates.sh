# shellcheck disable=SC2154 # see restart.sh
# Has the kubelet renew its certificates, which kubeadm does not.

conf=/etc/kubernetes/kubelet.conf
bootstrap=/etc/kubernetes/bootstrap-kubelet.conf
pki=/var/lib/kubelet/pki
current=$pki/kubelet-client-current.pem
saved=$private/kubelet

has_certificate() { [ -s "$current" ] && [ -s "$conf" ]; }

save_credentials() {
  rm -rf "$saved.new"
  mkdir "$saved.new"
  cp -p "$conf" "$saved.new/conf"
  [ ! -e "$current" ] || cp -pL "$current" "$saved.new/client.pem"
  sync "$saved.new"/*
  mv "$saved.new" "$saved"
}

restore_credentials() {
  [ -e "$bootstrap" ] || return 0
  rm -f "$current"
  cp -p "$saved/conf" "$conf"
  [ ! -f "$saved/client.pem" ] || { cp -p "$saved/client.pem" "$pki/kubelet-client-kept.pem" && ln -s "$pki/kubelet-client-kept.pem" "$current"; }
  sync
  rm "$bootstrap"
}

# Leaves the kubelet stopped and its manifests in place. It asks for new certificates when it starts.
stop_for_renewal() {
  [ -d "$saved" ] || save_credentials
  # It makes these anew if they are missing.
  if "$renews_serving" && has_self_signed_kubelet; then rm -f "$pki/kubelet.crt" "$pki/kubelet.key"; fi
  run systemctl stop kubelet
  bring_back
  # With its present certificate as its bootstrap credential, the kubelet asks for a new one.
  if "$renews_client"; then
    script=
    [ ! -f "$saved/client.pem" ] || script="s#^( *client-(certificate|key))(-data)?:.*#\1: $saved/client.pem#"
    (umask 077 && sed -E "$script" "$saved/conf" >"$bootstrap")
    sync "$bootstrap" "${bootstrap%/*}"
    rm -f "$conf" "$current"
  fi
}

is_renewing() { [ -e "$bootstrap" ] && ! has_certificate; }

finish_renewal() {
  if is_renewing && ! within 600 has_certificate; then
    echo "no new client certificate was signed within a minute, so the kubelet keeps its old one"
    run systemctl stop kubelet
    restore_credentials
    run systemctl start kubelet
  fi
  rm -f "$bootstrap"
}
