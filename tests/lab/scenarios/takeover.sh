# shellcheck shell=bash
# One run at a time; a fresh directory finishes a lost runner's run; --take-over; a full disk.
# lab: 1 2

write_plan() {
  plan <<YAML
version: 1.32.3
revision: $1
workers: [w2]
YAML
}

lost_runner() {
  mkdir first second
  cd first || return
  write_plan two
  cp plan.yaml ../second/
  hold_back_node w2
  start_apply
  reaches 'w2 +register +waiting'

  step "a second run, from the same directory and from another"
  for directory in first second; do
    cd "../$directory" || return
    exits 5 apply
    says "another run holds the cluster: .*process $(apply_pid).*, at w2"
  done
  exits 0 kupgrade status plan.yaml
  says "is under way: .*process $(apply_pid)"

  step "the first is lost, with its directory"
  kill_apply
  rm -r ../first
  exits 1 kubectl get node w2
  exits 0 kupgrade status plan.yaml
  says 'w2 .*unfinished, at register'
  hold_back_node none
  local started=$SECONDS
  apply
  step "finished in $((SECONDS - started)) s, the wait for the Lease included"
  ((SECONDS - started <= 90)) || fail "that is more than 90 s"
}

stuck_run() {
  write_plan three
  hold_back_node w2
  start_apply
  reaches 'w2 +register +waiting'
  step "the run is stuck, and is taken over"
  signal_apply STOP
  hold_back_node none
  exits 5 apply
  apply --take-over
  signal_apply CONT
  ends 5
}

identities >before
judged 1.32.3 -- lost_runner
same "a Node is not as it was" "$(<before)" "$(identities)"
nothing_is_left
judged 1.32.3 -- stuck_run
nothing_is_left
nodes_are_clean

step "a full disk"
write_plan four
mkdir full
mount -t tmpfs -o size=4k full "$PWD/full"
head -c 4096 /dev/zero >"$PWD/full/filler"
exits 1 apply --checkpoint "$PWD/full/checkpoint"
says 'cannot write the checkpoint .*/full/checkpoint: No space left'
says 'Free some space'
umount "$PWD/full"
same "a Node is not as it was" "$(<before)" "$(identities)"
nothing_is_left

step "a deadline that has passed"
exits 4 apply --deadline 1ms
says 'another node would end after the deadline'
