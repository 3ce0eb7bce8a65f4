# shellcheck disable=SC2154 # see packages.sh
# The repositories that Kubernetes had before pkgs.k8s.io. They have closed, and apt and dnf fail on them.

closed_pattern='://(apt|yum)[.]kubernetes[.]io|kubernetes-(xenial|el7-)'

# without_closed FILE: with those entries commented out. An entry is a line, a stanza or a section.
without_closed() {
  closed=$closed_pattern awk '
    FILENAME ~ /\.list$/ || (FILENAME ~ /\.sources$/ && !NF) || (FILENAME ~ /\.repo$/ && /^ *\[/) { entry++ }
    { text[NR] = $0; entry_of[NR] = entry + 0; sub(/#.*/, "") }
    $0 !~ ENVIRON["closed"] || (FILENAME ~ /\.repo$/ && (!/:\/\// || /^ *(;|gpgkey|name)/)) { next }
    # One stanza may name Google Cloud SDK too.
    FILENAME ~ /\.sources$/ && tolower($1) == "suites:" {
      others = ""
      for (word = 2; word <= NF; word++) if ($word !~ ENVIRON["closed"]) others = others " " $word
      if (others != "") { text[NR] = "# " text[NR] "\n" $1 others; next }
    }
    { is_closed[entry + 0] = 1 }
    END {
      for (line = 1; line <= NR; line++) print (entry_of[line] in is_closed && text[line] ~ /^[ \t]*[^# \t]/ ? "# " : "") text[line]
    }' "$1"
}

# closed_among FILE...: those that have such an entry.
closed_among() {
  grep -lsE "^[^#]*($closed_pattern)" "$@" | while read -r file; do
    [ "$(without_closed "$file")" = "$(cat "$file")" ] || echo "$file"
  done
}

# The machine's files in which installing comments an entry out.
closed_sources() {
  case $source:$switch in
    apt:?*) closed_among /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources ;;
    dnf:?*) closed_among /etc/yum.repos.d/*.repo ;;
  esac
}
