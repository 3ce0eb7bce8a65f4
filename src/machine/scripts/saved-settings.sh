# saved-settings RUN: as they were before the upgrade. Until a join, they are only among the preserved files.
. ./lib.sh
work_in "$1"
if [ -f "$private/settings.json" ]; then
  emit settings <"$private/settings.json"
elif [ -f "$private/kept.tar" ]; then
  tar -xOf "$private/kept.tar" "${private#/}/settings.json" 2>/dev/null | emit settings
fi
