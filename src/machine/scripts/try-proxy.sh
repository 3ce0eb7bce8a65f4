# try-proxy CONFIG: what the running kube-proxy's program says against that configuration, if anything. Told to write
# it out, it checks it and ends. Runs in a mount namespace of its own.
. ./lib.sh
make_unseen_scratch
printf '%s\n' "$1" >"$scratch/config.conf"
pid=$(pids_of kube-proxy | head -n 1)
# Any program that cannot run outside its image has no say.
"/proc/${pid:-0}/exe" --version >/dev/null 2>&1 || exit 0
timeout 20 unshare --net "/proc/$pid/exe" --config "$scratch/config.conf" --write-config-to "$scratch/written" >"$scratch/said" 2>&1 ||
  emit said <"$scratch/said"
