# receive RUN FILE SIZE MODE: puts what has just been uploaded in its place.
. ./lib.sh
work_in "$1"
incoming=/var/lib/kupgrade-incoming
[ "$(wc -c <"$incoming")" = "$3" ] || fail "the upload was cut short"
make_work
chmod "$4" "$incoming"
sync "$incoming"
: >"$2.uploaded"
mv "$incoming" "$2"
