# shellcheck shell=sh
. ./lib.sh
systemctl restart kubelet
