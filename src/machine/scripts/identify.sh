# shellcheck shell=sh
. ./lib.sh
emit_identity
