# shellcheck shell=bash
# The same, with a kill -9 in each stop.
# lab: 1 2 1.30.3
# versions: 1.31.4 1.32.3 1.33.4 1.34.0 1.34.3
# shellcheck source=../lib/path.sh
. "$LAB_SRC/lib/path.sh"

path_plan </dev/null
judged 1.34.3 -- killed_in_each_stop 'cluster +advance' 'cp1 +upgrade' 'w1 +join' 'w2 +reset'
ended_at_the_newest
