# shellcheck disable=SC2154 # the caller sets $socket, and takes in images.sh
# The runtime names its own sandbox image, and kubeadm leaves that as it is.

sandbox_setting="^(([^#]*[[:space:]{,.])?(sandbox_image|sandbox|pause_image)[[:space:]]*=[[:space:]]*[\"'])([^\"']+)"

# In the order in which the runtime reads them.
runtime_files() {
  case $socket in
    *crio*) printf '%s\n' /etc/crio/crio.conf /etc/crio/crio.conf.d/* ;;
    *containerd*)
      echo /etc/containerd/config.toml
      [ -d /etc/containerd/conf.d ] || return 0
      # Only the later releases import that directory unasked.
      if grep -qs '^[^#]*conf\.d' /etc/containerd/config.toml || containerd config dump 2>/dev/null | grep -q 'containerd/conf\.d'; then
        printf '%s\n' /etc/containerd/conf.d/*.toml
      fi
      ;;
  esac
}

# `FILE IMAGE`, if the runtime's configuration names one.
sandbox_image() {
  runtime_files | while read -r file; do
    [ ! -f "$file" ] || sed -nE "s/$sandbox_setting.*/\4/p" "$file" | while read -r image; do echo "$file $image"; done
  done | tail -n 1
}

# next_sandbox_image CONFIGURED KUBEADMS: nothing, if it is new enough or is the operator's own.
next_sandbox_image() {
  printf '%s\n' "$1" "$2" | grep -cE '^[^@]+:[0-9]+(\.[0-9]+)*$' | grep -qx 2 || return 0
  [ "$(printf '%s\n' "${1%:*}" "${2%:*}" | sed 's#^k8s\.gcr\.io/pause$#registry.k8s.io/pause#' | uniq | wc -l)" = 1 ] || return 0
  tag=$(printf '%s\n' "${1##*:}" "${2##*:}" | sort -V | tail -n 1)
  if [ "$tag" != "${1##*:}" ] || [ "${1%:*} ${2%:*}" = "k8s.gcr.io/pause registry.k8s.io/pause" ]; then echo "${2%:*}:$tag"; fi
}

# set_sandbox_image FILE FROM TO
set_sandbox_image() { rewrite "$1" sed -E "\\%[\"']$2[\"']% s%$sandbox_setting%\\1$3%"; }

reload_runtime() {
  case $socket in
    *crio*) run systemctl reload crio ;;
    *) run systemctl restart containerd ;;
  esac && passes 60 cri ImageStatus "$1" 2>/dev/null
}

# update_sandbox_image CONFIG: to the one that kubeadm names for that ClusterConfiguration.
update_sandbox_image() {
  configured=$(sandbox_image)
  if [ -n "$configured" ]; then
    printf '%s\n' "$1" >"$scratch/config.yaml"
    "$kubeadm" config images list --config "$scratch/config.yaml" >"$scratch/images"
    next=$(next_sandbox_image "${configured##* }" "$(grep -E '/pause:' "$scratch/images")")
    if [ -n "$next" ]; then
      has_image "$next" || cri PullImage "$next" || fail "cannot pull the sandbox image $next"
      echo "$socket ${configured##* } $next ${configured% *}" >"$private/sandbox-change.new"
      commit "$private/sandbox-change"
      set_sandbox_image "${configured% *}" "${configured##* }" "$next"
    fi
  fi
}

# Whether the runtime may not have read its file since.
awaits_sandbox_image() { [ -f "$private/sandbox-change" ]; }

# If it fails, $runtime_failure says why.
load_sandbox_image() {
  awaits_sandbox_image || return 0
  read -r socket previous next changed <"$private/sandbox-change"
  runtime_failure=
  if ! reload_runtime "$next"; then
    set_sandbox_image "$changed" "$next" "$previous"
    # systemd may have given up on it, and a reload does not start it.
    case $socket in *crio*) runtime=crio ;; *) runtime=containerd ;; esac
    systemctl reset-failed "$runtime" || true
    reload_runtime "$previous" || systemctl start "$runtime" || true
    runtime_failure="$runtime did not answer with the sandbox image $next, so $changed has been put back"
  fi
  rm "$private/sandbox-change"
  [ -z "$runtime_failure" ]
}
