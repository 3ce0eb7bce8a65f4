# shellcheck disable=SC2154 # the caller sets $scratch, and $socket if it knows it
# Images, through the container runtime's own interface, so that its mirrors and credentials
# apply. crictl may be absent, and kubeadm would pull a control plane's images onto a worker.

socket=$(runtime_socket "${socket:-}")

byte() { printf '%b' "\\0$(printf %o "$1")"; }
varint() { if [ "$1" -lt 128 ]; then byte "$1"; else byte $(($1 % 128 + 128)) && byte $(($1 / 128)); fi; }

# nest: wraps standard input as field 1 of a protobuf message.
nest() {
  inner=$(mktemp -p "$scratch")
  cat >"$inner"
  byte 10 && varint "$(wc -c <"$inner")" && cat "$inner"
}

# cri METHOD IMAGE: a gRPC call whose request is {image: {image: IMAGE}}.
cri() {
  printf %s "$2" | nest | nest >"$scratch/message"
  # containerd 1.5 has only the older interface. Status 12 is "unimplemented".
  grpc v1 "$1" || { grep -qiE '^grpc-status: *12\b' "$scratch/headers" && grpc v1alpha2 "$1"; }
}

# grpc INTERFACE METHOD
grpc() {
  case $2 in PullImage) call_limit=0 ;; *) call_limit=20 ;; esac
  size=$(wc -c <"$scratch/message")
  : >"$scratch/reply"
  : >"$scratch/headers"
  { byte 0 && byte 0 && byte 0 && byte $((size / 256)) && byte $((size % 256)) && cat "$scratch/message"; } |
    curl -sS -m "$call_limit" --noproxy '*' --http2-prior-knowledge --unix-socket "${socket#unix://}" -H 'content-type: application/grpc' -H 'te: trailers' \
      --data-binary @- -D "$scratch/headers" -o "$scratch/reply" "http://localhost/runtime.$1.ImageService/$2" &&
    ! grep -qi '^grpc-status: *[1-9]' "$scratch/headers"
}

has_image() { cri ImageStatus "$1" 2>/dev/null && [ "$(wc -c <"$scratch/reply")" -gt 5 ]; }

pull_image() {
  ! has_image "$1" || return 0
  trace pull_image "$1"
  cri PullImage "$1" || cri PullImage "$1" ||
    fail "cannot pull $1: $(sed -n 's/^grpc-message: *//p' "$scratch/headers" | tr -d '\r')"
}

# pull_images IMAGE...: side by side.
pull_images() (
  pulls='' status=0
  for image; do
    scratch=$(mktemp -d -p "$scratch") pull_image "$image" &
    pulls="$pulls $!"
  done
  for pull in $pulls; do wait "$pull" || status=$?; done
  exit "$status"
)

# Whether curl reaches a registry the way that the runtime does.
pulls_directly() {
  case $socket in *containerd*) ;; *) return 1 ;; esac
  [ -z "$(ls -A /etc/containerd/certs.d 2>/dev/null)" ] &&
    ! grep -rqsE '^[^#]*(mirrors\.|config_path *= *.[^"'\''])' /etc/containerd &&
    ! systemctl show -p Environment,EnvironmentFiles containerd | grep -qiE 'proxy|^EnvironmentFiles=.'
}

# ask_registry IMAGE: curl's exit status and the HTTP code, if the image names its registry.
ask_registry() {
  path=${1#*/}
  case ${1%%/*} in *.* | *:*) ;; *) return 0 ;; esac
  status=0
  code=$(curl -sIL -m 8 -o /dev/null -w '%{http_code}' \
    -H 'Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json' \
    -H 'Accept: application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json' \
    "https://${1%%/*}/v2/${path%:*}/manifests/${path##*:}") || status=$?
  echo "$status:$code"
}
