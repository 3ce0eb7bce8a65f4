# renew RUN CONFIG DIRECTORY NAME...: renews those certificates and kubeconfigs, and restarts nothing.
. ./lib.sh
work_in "$1"
forget_environment
make_scratch
. ./files.sh
directory=$3 new=$scratch/new
printf '%s\n' "$2" >"$scratch/config.yaml"
shift 3

copy_certificates "$new" "$directory"
for name; do kubeadm_in "$new" "$directory" certs renew "$name" --config "$scratch/config.yaml"; done
drop_unchanged "$new"
# An earlier restart has not loaded these.
rm -rf "$private/jobs/reload"
put_files "$new"
