# shellcheck shell=sh
. ./lib.sh
. ./volumes.sh
restore_volumes
