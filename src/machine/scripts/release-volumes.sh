# shellcheck shell=sh
. ./lib.sh
. ./volumes.sh
release_volumes
