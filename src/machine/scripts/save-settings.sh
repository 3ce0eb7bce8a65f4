# shellcheck shell=sh
# save-settings RUN SETTINGS
. ./lib.sh
work_in "$1"
make_work
printf '%s\n' "$2" >"$private/settings.json.new"
sync "$private/settings.json.new"
mv "$private/settings.json.new" "$private/settings.json"
