. ./lib.sh
. ./volumes.sh
restore_volumes
