# shellcheck shell=bash
# What few scenarios want, and so is built on demand.

# build_debs SUITE PACKAGE: it, and whatever it depends on that the node OS lacks.
build_debs() {
  local dir options
  dir=$(mktemp -d)
  mkdir -p "$dir"/{lists/partial,none} "$CACHE/debs/$2/partial"
  echo "deb [check-valid-until=no signed-by=$ROOTFS/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $1 main" >"$dir/sources.list"
  options=(-qq -o "Dir::Etc::sourcelist=$dir/sources.list" -o "Dir::Etc::sourceparts=$dir/none" -o "Dir::Etc::preferencesparts=$dir/none" -o APT::Sandbox::User=root
    -o "Dir::State::lists=$dir/lists" -o "Dir::State::status=$ROOTFS/var/lib/dpkg/status" -o "Dir::State::extended_states=$dir/states"
    -o "Dir::Cache=$dir" -o "Dir::Cache::archives=$CACHE/debs/$2")
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install -y --download-only --no-install-recommends "$2"
  rm -rf "$dir"
}

# build_image PROGRAM: of the Debian package by that name, with a shell and curl for its health checks.
build_image() {
  local dir
  dir=$(mktemp -d)
  mmdebstrap --quiet --variant=extract --include="$1,base-files,dash,curl" trixie "$dir"
  printf 'root:x:0:0::/:/bin/sh\n' >"$dir/etc/passwd"
  printf 'root:x:0:\n' >"$dir/etc/group"
  rm -rf "$dir"/var/{cache,lib}/apt "$dir"/usr/share/{doc,locale,man}
  image "$1" "$dir" "$1" lab
}
