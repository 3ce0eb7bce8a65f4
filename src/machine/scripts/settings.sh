# shellcheck disable=SC2154 # the caller sets $scratch and $source
# Asks the target's own kubelet about the flags and feature gates in use. It reads both before its
# configuration file, so with a file that is not there it starts nothing.

# complaint KUBELET ARGUMENT
complaint() {
  "$1" --config "$scratch/none" "$2" 2>&1 |
    grep -oE 'unknown flag: [^" ]*|unrecognized feature gate: [^" ]*|cannot set feature gate [^"]*' | head -n 1
}

# refused_settings LINES: each line is `COMPONENT ARGUMENT`. The gates of all components are in the
# kubelet too, but for a few: one that today's kubelet does not know is not checked.
refused_settings() {
  [ -n "$1" ] || return 0
  extract kubelet "$scratch/kubelet"
  printf '%s\n' "$1" | while read -r component argument; do
    said=$(complaint "$scratch/kubelet" "$argument")
    [ -z "$said" ] || { [ "$component" != kubelet ] && [ -n "$(complaint kubelet "$argument")" ]; } || echo "$component: $said"
  done
}
