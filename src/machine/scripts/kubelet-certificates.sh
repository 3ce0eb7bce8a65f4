# shellcheck shell=sh disable=SC2154 # the caller has called work_in
# Restarts the kubelet, and has it renew its certificates, which kubeadm does not.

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

restart_with_new_certificates() {
  [ -d "$saved" ] || save_credentials

  # A serving certificate that the kubelet signed itself lasts a year, and is made anew if it is missing.
  if [ "$(grep -cs 'BEGIN CERTIFICATE' "$pki/kubelet.crt")" = 2 ] && ! { kubelet_arguments && cat /var/lib/kubelet/config.yaml; } | grep -qE 'tls-cert-file|tlsCertFile'; then
    rm -f "$pki/kubelet.crt" "$pki/kubelet.key"
  fi

  # With its present certificate as its bootstrap credential, the kubelet asks for a new one.
  if systemctl cat kubelet | grep -qF -- "--bootstrap-kubeconfig=$bootstrap"; then
    systemctl stop kubelet
    script=
    [ ! -f "$saved/client.pem" ] || script="s#^( *client-(certificate|key))(-data)?:.*#\1: $saved/client.pem#"
    (umask 077 && sed -E "$script" "$saved/conf" >"$bootstrap")
    rm -f "$conf" "$current"
    systemctl start kubelet
    if within 600 has_certificate; then
      rm -f "$bootstrap"
      return
    fi
    echo "no new client certificate was signed within a minute, so the kubelet keeps its old one"
    systemctl stop kubelet
    rm -f "$bootstrap" "$current"
    cp -p "$saved/conf" "$conf"
    [ ! -f "$saved/client.pem" ] || { cp -p "$saved/client.pem" "$pki/kubelet-client-kept.pem" && ln -s "$pki/kubelet-client-kept.pem" "$current"; }
  fi
  systemctl restart kubelet
}
