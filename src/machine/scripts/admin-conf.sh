. ./lib.sh
[ -f /etc/kubernetes/admin.conf ] || fail "it has no /etc/kubernetes/admin.conf"
emit kubeconfig </etc/kubernetes/admin.conf
