. ./lib.sh
. ./volumes.sh
release_volumes
