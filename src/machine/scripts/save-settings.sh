# save-settings RUN SETTINGS
. ./lib.sh
work_in "$1"
make_work
printf '%s\n' "$2" >"$private/settings.json.new"
commit "$private/settings.json"
