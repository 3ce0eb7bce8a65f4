# addons RUN VERSION PLAN_PATCHES PATCHES PHASES RESTORING OTHERS: kubeadm's phases for those addons, and
# requests. Each is a line, `METHOD PATH BODY`. The RESTORING ones restore what kubeadm overwrites.
# With a $config, the kubeadm is one that has those phases only in `init`.
. ./lib.sh
. ./api-lib.sh
work_in "$1"
use_kubeadm "$2"
. ./overrides.sh
write_patches "$3" "$4"
make_scratch

# Once kubeadm has run, nothing else knows of those edits.
pending=$private/addon-requests
printf '%s\n' "$6" >>"$pending"
sync "$pending"
for phase in $5; do
  if [ -n "${config:-}" ]; then
    printf '%s\n' "$config" >"$scratch/config.yaml"
    run "$kubeadm" init phase addon "$phase" --config "$scratch/config.yaml"
    continue
  fi
  # kube-proxy's phase takes patches only from 1.37.
  if "$kubeadm" upgrade node phase addon "$phase" --help | grep -qe --patches; then flag=--patches=$patches; else flag=; fi
  kubeadm_upgrade upgrade node phase addon "$phase" ${flag:+"$flag"}
done
printf '%s\n' "$7" | cat "$pending" - | while read -r method path body; do
  [ -n "$method" ] || continue
  trace curl -X "$method" "$path"
  case $(api_send "$method" "$path" "$body") in
    2??) ;;
    *) fail "$method $path: $(grep -o '"message": *".*' "$scratch/body" | cut -c1-400)" ;;
  esac
done
rm "$pending"
