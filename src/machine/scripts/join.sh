# join RUN VERSION CONFIG DISCOVERY_KUBECONFIG CRI_SOCKET PLAN_PATCHES PATCHES KUBELET_SERVER CERTIFICATES
#   CERTIFICATES_CONFIG RENAMES STALE_POD_CIDR...
# CERTIFICATES are those that get more names than a join gives them. RENAMES has a line `OLD NEW` for each
# name and address of the machine that this one replaces.
. ./lib.sh
. ./api-lib.sh
. ./network.sh
work_in "$1"
use_kubeadm "$2"
. ./overrides.sh
plan_patches=$6 own_patches=$7 server=$8 certificates=$9 renames=${11} is_control_plane=${10:+yes}
scratch=$private/joining
mkdir -p "$scratch"
trap 'rm -rf "$scratch"' EXIT
# The runtime may have changed since the node was last seen.
printf '%s\n' "$3" | sed "s#@CRI_SOCKET@#$(runtime_socket "$5")#" >"$scratch/config.json"
printf '%s\n' "$4" >"$scratch/discovery.json"
printf '%s\n' "${10}" >"$scratch/certificates.yaml"

# A control plane's kubelet starts before the API server that it talks to. By the time that one
# is ready, the kubelet has backed off for up to 15 s, and so has each of its watches; a restart has it try at once.
wake_kubelet() {
  while [ -d "$scratch" ]; do
    if [ -f "$manifests/kube-apiserver.yaml" ] && [ -f /var/lib/kubelet/kubeadm-flags.env ]; then
      case $(api_get /readyz 2>/dev/null) in
        200)
          run systemctl restart kubelet
          return
          ;;
        # An older kubeadm has it talk to the control plane endpoint.
        000) [ ! -e /var/lib/kubelet/pki/kubelet-client-current.pem ] || return 0 ;;
      esac
    fi
    sleep 0.25
  done
}

# rename FILE: keys and certificates are left as they are, and so is a path.
rename() {
  [ -f "$1" ] && [ ! -L "$1" ] && grep -qI . "$1" && ! grep -qE -e 'EncryptionConfiguration|-----BEGIN |-data"?:' "$1" || return 0
  printf '%s\n' "$renames" | while read -r old new; do
    word="s#(^|[^A-Za-z0-9/+._-]|://)$(printf %s "$old" | sed 's/\./\\./g')(\$|[^A-Za-z0-9+_-])#\\1$new\\2#g"
    sed -i -E -e "$word" -e "$word" -e 's# ?--provider-id[= ][^ "]*##' -e '/^providerID:/d' "$1"
  done
}

sign() { run "$kubeadm" init phase certs "$1" --config "$scratch/certificates.yaml"; }

# A join makes their keys one after another, for seconds, and uses those that it finds.
sign_certificates() {
  signers=
  for name in $certificates; do sign "$name" & signers="$signers $!"; done
  for name in apiserver apiserver-kubelet-client front-proxy-client etcd-server etcd-peer etcd-healthcheck-client apiserver-etcd-client; do
    # The join says what is wrong, if it needs one that has failed.
    case " $certificates " in *" $name "*) ;; *) sign "$name" & ;; esac
  done
  for signer in $signers; do wait "$signer"; done
  wait
}

shift 11
forget_network "$@"
# On a new disk the preserved files win over the image's and the packages'. On the old one, a file that
# is still there is as the operator last left it.
if [ -e "$private/kept.tar.uploaded" ]; then clash=--keep-directory-symlink; else clash=--skip-old-files; fi
[ ! -f "$private/kept.tar" ] || run tar -xpf "$private/kept.tar" "$clash"
if [ -e "$private/kept.tar.uploaded" ]; then
  [ -z "$renames" ] || [ ! -f "$private/referred" ] || while IFS= read -r file; do rename "$file"; done <"$private/referred"
  run systemctl daemon-reload
fi
write_patches "$plan_patches" "$own_patches"
[ -z "$is_control_plane" ] || sign_certificates
wake_kubelet &
run "$kubeadm" join --config "$scratch/config.json"
rm -rf "$scratch"
wait
# A replacement's holding taint is for this one registration.
sed -i -E 's# ?--register-with-taints=kupgrade/[^ "]*##' /var/lib/kubelet/kubeadm-flags.env
keep_kubelet_server "$server"
if [ -f /etc/kubernetes/super-admin.conf ]; then
  run "$kubeadm" certs renew super-admin.conf || echo "super-admin.conf is as it was"
fi
