# shellcheck shell=sh
# start-control-plane RUN: puts back the manifests that stop-control-plane took away.
. ./lib.sh
work_in "$1"
for file in "$private/stopped"/*; do [ ! -e "$file" ] || mv "$file" "$manifests/"; done
