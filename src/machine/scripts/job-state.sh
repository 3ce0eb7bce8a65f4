# shellcheck shell=sh
# job-state RUN NAME SECONDS STARTED LINES
. ./lib.sh
work_in "$1"
job=$private/jobs/$2
. ./job-lib.sh
report_job "$3" "$4" "$5"
