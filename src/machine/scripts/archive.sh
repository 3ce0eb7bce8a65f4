# archive RUN FILES DIRECTORIES: saves those files, and the small ones in those directories, unless the
# run has done so before and $anew is not set. Each list has a path a line.
. ./lib.sh
work_in "$1"
make_work
archive=$private/before.tar
[ ! -f "$archive" ] || [ -n "${anew:-}" ] || exit 0

: >"$archive.large"
{
  printf '%s\n' "$2" | while IFS= read -r file; do
    [ ! -f "$file" ] || [ "$(stat -L -c %s "$file")" -gt 16777216 ] || printf '%s\n' "$file"
  done
  printf '%s\n' "$3" | while IFS= read -r directory; do
    [ -e "$directory" ] || continue
    found=$(find -H "$directory" -xdev -path "$kubeadm_tmp" -prune -o \( -type f -o -type l \) -size -2048 ! -name '*.log' ! -name "*$probe-*" -print | head -n 2001)
    if [ "$(printf '%s\n' "$found" | wc -l)" -gt 2000 ]; then printf '%s\n' "$directory" >>"$archive.large"; else printf '%s\n' "$found"; fi
  done
} | grep . | sort -u | with_link_targets | sort -u | cut -c2- >"$archive.list"

# tar exits 1 if a file changes while it is being read, as a certificate may.
run tar -cf "$archive.new" --no-recursion --verbatim-files-from -T "$archive.list" || [ $? = 1 ]
commit "$archive"
emit large <"$archive.large"
