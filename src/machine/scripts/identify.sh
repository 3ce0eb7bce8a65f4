. ./lib.sh
emit_identity
