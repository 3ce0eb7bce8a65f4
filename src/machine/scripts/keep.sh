# keep RUN REMADE REQUIRED SETTINGS FILES DIRECTORIES PLACES PATH...: sets aside what a reset deletes and
# a join does not bring back. On a control plane that includes the CAs, so their keys never pass through a Secret.
# Each list has a path a line. The last three are what the configuration refers to. Of PLACES, only the directory is wanted.
. ./lib.sh
work_in "$1"
remade=$2 required=$3 settings=$4 files=$5 directories=$6 places=$7
shift 7
make_work
# The node's upgrade starts afresh, whatever an earlier one left.
rm -rf "$private/jobs/reset" "$private/jobs/join"
printf '%s\n' "$remade" >"$private/remade"

small_files() { find -H "$@" -xdev -path "$kubeadm_tmp" -prune -o \( -type f -o -type l \) -size -32768 ! -name '*.log' -print; }

staged=$private/keeping
rm -rf "$staged"
mkdir -p "$staged$private"
printf '%s\n' "$settings" >"$staged$private/settings.json"
source=auto version='' mirror='' switch='' store=$staged
. ./packages.sh
{
  printf '%s\n' "$files" | while IFS= read -r file; do
    [ -f "$file" ] || continue
    printf '%s\n' "$file"
    # An admission configuration, say, names more files.
    grep -ohIE '/etc/kubernetes/[A-Za-z0-9._/-]+' "$file" | while read -r named; do [ ! -f "$named" ] || echo "$named"; done
  done
  for file in "$manifests"/*; do case $file in *"$probe"-*) ;; *) [ ! -f "$file" ] || echo "$file" ;; esac done
  { edited_files && kubelet_unit_files | grep '/kubelet.service.d/' | grep -v '/10-kubeadm.conf$'; } | while read -r file; do
    [ ! -f "$file" ] || echo "$file"
  done
  printf '%s\n' "$directories" | while IFS= read -r directory; do
    [ ! -e "$directory" ] || [ "$(small_files "$directory" | head -n 501 | wc -l)" -gt 500 ] || small_files "$directory"
  done
} | with_link_targets | grep -v '^/var/lib/kubelet/pki/' | grep -vxFf "$private/remade" | sort -u >"$staged$private/referred"

for path; do
  # A reset empties a directory through a link to it.
  [ ! -e "$path" ] || find -H "$path" ! -type s ! -name "*$probe-*" 2>/dev/null || [ -e "$path" ]
done >"$staged/found"
# With the directories above them, whose modes a new machine should have too.
{ cat "$staged$private/referred" && printf '%s\n' "$places"; } | while IFS= read -r path; do
  [ ! -f "$path" ] || [ "$(stat -L -c %s "$path")" -gt 268435456 ] || printf '%s\n' "$path"
  while [ -n "${path%/*}" ]; do
    [ ! -d "$path" ] || [ -L "$path" ] || [ ! -w "$path" ] || printf '%s\n' "$path"
    path=${path%/*}
  done
done | cat - "$staged/found" | grep -vxFf "$private/remade" | sort -u | cut -c2- >"$private/kept.list"
printf '%s\n' "$required" | while IFS= read -r file; do
  [ -z "$file" ] || grep -qxF "${file#/}" "$private/kept.list" || fail "$file is missing, and the node could not join without it"
done

run tar -cf "$private/kept.tar.new" --no-recursion --verbatim-files-from -T "$private/kept.list" \
  -C "$staged" "${private#/}/settings.json" "${private#/}/referred" || [ $? = 1 ] # 1: a file has changed meanwhile
rm -r "$staged"
commit "$private/kept.tar"
sync "$private"
