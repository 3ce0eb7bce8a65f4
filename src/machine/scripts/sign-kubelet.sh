# sign-kubelet RUN CONFIG NODE: a client certificate and its key for that node's kubelet. Runs in a mount namespace of its own.
. ./lib.sh
work_in "$1"
forget_environment
make_unseen_scratch
printf '%s\n' "$2" >"$scratch/config.yaml"
run "$kubeadm" kubeconfig user --org system:nodes --client-name "system:node:$3" --config "$scratch/config.yaml" >"$scratch/kubelet.conf"
for part in certificate key; do kubeconfig_value "$scratch/kubelet.conf" "client-$part-data" | base64 -d; done | emit pem
