# shellcheck shell=bash
# Four minors in one command, with `via: auto` and a minor alone.
# lab: 1 2 1.30.3
# versions: 1.31.4 1.32.3 1.33.4 1.34.0 1.34.3
# shellcheck source=../lib/path.sh
. "$LAB_SRC/lib/path.sh"

step "init writes the plan for a jump"
kupgrade init --to 1.34 >drafted.yaml
grep -q '^via: auto' drafted.yaml
exits 0 kupgrade validate drafted.yaml --from 1.30.3

path_plan </dev/null
exits 0 apply --dry-run
says '1.34 means 1.34.3'
says '1.32.3 .* cp1 +none +0'
says 'etcd gets 3.5.[0-9]+ in place of'
says '1.34.3 +3.6.5 +none +cp1, w1 and w2'
says '6 drains in all: 6 fewer'

judged 1.34.3 -- apply
ended_at_the_newest
