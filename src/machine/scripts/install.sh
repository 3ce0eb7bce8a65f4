# shellcheck shell=sh
# install VERSION SOURCE MIRROR SWITCH RUN: installs the staged packages.
. ./lib.sh
version=$1 source=$2 mirror=$3 switch=$4
work_in "$5"
store=$work/packages
timeout 120 systemctl is-system-running --wait >/dev/null || true
. ./packages.sh

edits=$private/package-edits

# After a try that was cut short the packages' own files may be in place. Those have the date of their build.
save_edits() {
  make_work
  mkdir -p "$edits/files"
  {
    cat "$edits/list" 2>/dev/null || true
    edited_files | while read -r file; do
      [ ! -f "$edits/list" ] || [ -n "$(find "$file" -newer "$edits/list" 2>/dev/null)" ] || continue
      [ ! -e "$file" ] || cp -a --parents --remove-destination "$file" "$edits/files"
      echo "$file"
    done
  } >"$edits/list.new"
  [ ! -s "$edits/list.new" ] || sync -f "$edits"
  mv "$edits/list.new" "$edits/list"
  sync "$edits"
}

restore_edits() {
  while read -r file; do
    if [ ! -e "$edits/files$file" ] && [ ! -L "$edits/files$file" ]; then
      rm -f "$file"
    elif ! cmp -s "$edits/files$file" "$file"; then
      mkdir -p "${file%/*}"
      cp -a --remove-destination "$edits/files$file" "$file.kupgrade"
      mv "$file.kupgrade" "$file"
      ! cmp -s "$file" "$file.rpmsave" || rm "$file.rpmsave"
    fi
    [ ! -e "${file%/*}" ] || sync -f "${file%/*}"
  done <"$edits/list"
}

save_edits
trap restore_edits EXIT
"${source}_install"
trap - EXIT
restore_edits
rm "$edits/list"
rm -r "$edits"
hash -r
[ "$(kubelet --version)" = "Kubernetes v$version" ] || fail "$(command -v kubelet) is not version $version after installing it"
run systemctl daemon-reload
systemctl --quiet is-enabled kubelet || run systemctl enable kubelet
