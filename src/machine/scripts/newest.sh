# newest SOURCE MIRROR SWITCH SERIES...: the versions of each series that this machine can get, or why
# it can get none. Runs in a mount namespace of its own.
. ./lib.sh
source=$1 mirror=$2 switch=$3 version=$4.0
shift 3
make_unseen_scratch
store=$scratch/packages
. ./packages.sh

# ask SERIES: for a background job, since the shell ignores `set -e` in a command whose status is tested.
# A key may keep one repository from being read while the others are.
ask() {
  use_series "$1"
  store=$scratch/$1
  "${source}_offered" >"$store.listed" 2>"$store.said"
  echo "${key_problem:-}" >"$store.answered"
}

# report SERIES ASKED: from the answer for ASKED.
report() {
  answer=$scratch/$2
  if [ ! -e "$answer.answered" ]; then
    { sed -n 's/^error: //p' "$answer.said" | tail -n 1 | grep . || tail -n 1 "$answer.said" | grep . || echo "$source cannot list Kubernetes $1"; } | emit "failure:$1"
  elif versions=$(grep -xE "${1%.*}\.${1#*.}\.[0-9]+" "$answer.listed"); then
    echo "$versions" | sort -V | emit "offered:$1"
  elif grep -q . "$answer.answered"; then
    emit "failure:$1" <"$answer.answered"
  elif [ "$source" = apt ] || [ "$source" = dnf ]; then
    echo "$source's repositories have no release of Kubernetes $1" | emit "failure:$1"
  else
    echo "there is no release of Kubernetes $1, only \"$(head -n 1 "$answer.listed" | cut -c1-40)\"" | emit "failure:$1"
  fi
}

case $source:$switch in
  apt: | dnf:)
    # Repositories that are not switched are the same for every series.
    ask "$1" &
    wait
    for each; do report "$each" "$1"; done
    ;;
  *)
    # Each dnf takes about 100 MB.
    if [ "$source" = dnf ]; then together=4; else together=$#; fi
    asked=0
    for each; do
      ask "$each" &
      [ $(((asked += 1) % together)) != 0 ] || wait
    done
    wait
    for each; do report "$each" "$each"; done
    ;;
esac
