# shellcheck shell=bash
# Edits a fresh cluster by hand, as its operators would have over the years. kubeadm-config learns none of it.

live_in() {
  local control_planes workers version key name pids=()
  read -ra control_planes <<<"$(kubectl get nodes -l node-role.kubernetes.io/control-plane -o 'jsonpath={.items[*].metadata.name}')"
  read -ra workers <<<"$(kubectl get nodes -l '!node-role.kubernetes.io/control-plane' -o 'jsonpath={.items[*].metadata.name}')"
  version=$(on cp1 kubeadm version -o short)
  key=$(head -c 32 /dev/urandom | base64)
  on cp1 test ! -e /etc/kubernetes/audit || die "this lab is lived in already"

  say "editing ${control_planes[*]} ${workers[*]}"
  for name in "${control_planes[@]}" "${workers[@]}"; do
    {
      declare -p HUB version key
      echo "name=$name address=$(address_of "$name") last_control_plane=${control_planes[-1]} last_worker=${workers[*]: -1}"
      cat "$LAB_SRC/files/hand-edits"
    } | ssh -o BatchMode=yes "$name" sudo bash -s &
    pids+=($!)
  done
  wait_all "${pids[@]}"
  for name in "${control_planes[@]}"; do retry 180 kubectl --server "https://$name:6443" get --raw /readyz; done
  retry 30 kubectl get --raw /readyz

  say "editing the addons"
  edit_addons
  ((${#workers[@]} == 0)) || retry 30 kubectl -n shop annotate --overwrite secret marker encrypted=yes
  for name in "${control_planes[@]}"; do retry 180 has_edited_mirror_pods "$name"; done
  kubectl -n kube-system rollout status deployment/coredns daemonset/kube-proxy --timeout 180s >/dev/null
  kubectl wait node --all --for condition=Ready --timeout 120s >/dev/null
  retry 120 pods_are_ready
}

# edit_object KIND NAME JQ_FILTER
edit_object() { kubectl -n kube-system get "$1" "$2" -o json | jq "del(.metadata.resourceVersion) | $3" | kubectl replace -f - >/dev/null; }

edit_addons() {
  local owner='.metadata.annotations["example.com/owner"] = "platform"'
  edit_object configmap kubelet-config '.data.kubelet += "cpuManagerPolicy: static\nkubeReserved:\n  cpu: 100m\n"'
  edit_object configmap coredns '.data.Corefile |= sub("    prometheus"; "    hosts {\n       10.99.0.1 git.example.com\n       fallthrough\n    }\n    prometheus")'
  edit_object service kube-dns "$owner"
  edit_object deployment coredns "$owner | .spec.replicas = 3 | .spec.template |= ($owner"'
    | .spec.tolerations += [{key: "example.com/dedicated", operator: "Exists"}]
    | .spec.containers[0].resources.limits = {memory: "256Mi", cpu: "1"})'
  edit_object configmap kube-proxy '.data["kubeconfig.conf"] |= sub("api.lab"; "internal.lab")'
  edit_object daemonset kube-proxy "$owner | .spec.template |= ($owner"'
    | .spec.containers[0] |= (.resources = {requests: {cpu: "20m"}, limits: {memory: "512Mi"}} | .env += [{name: "GOGC", value: "90"}]))'
}

has_edited_mirror_pods() {
  kubectl -n kube-system get pods -l tier=control-plane --field-selector "spec.nodeName=$1" -o json |
    jq -e '[.items[] | select(.metadata.annotations["example.com/owner"])] | length == 4'
}

pods_are_ready() {
  kubectl get pods -A -o json | jq -e 'all(.items[]; (.metadata.deletionTimestamp | not) and any(.status.conditions[]?; .type == "Ready" and .status == "True"))'
}
