# find-image CRI_SOCKET IMAGE...: whether this machine has one of those, or what the registry says of each.
# Runs in a mount namespace of its own.
. ./lib.sh
socket=$1
shift
make_unseen_scratch
. ./images.sh

for image; do
  if has_image "$image"; then
    echo "$image" | emit present
    exit 0
  fi
done
if pulls_directly; then
  for image; do
    answer=$(ask_registry "$image")
    echo "$image $answer"
    # Only "not found" says nothing of the next.
    [ "$answer" = 0:404 ] || break
  done | emit registry
fi
