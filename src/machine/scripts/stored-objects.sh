# shellcheck disable=SC2154 # see copy.sh
# Reads every stored object through the copy's API server.

# ask URL [CURL_OPTION...]: prints the status code, and leaves the answer in $scratch/body. To curl, the API server would indent it.
ask() {
  : >"$scratch/body"
  curl -gks -m 70 --noproxy '*' -A kupgrade -H "@$scratch/header" -o "$scratch/body" -w '%{http_code}' "$@" || true
}

path_of() { if [ "$1" = v1 ]; then echo /api/v1; else echo "/apis/$1"; fi; }

# Of the last answer: `NAME VERBS` for each resource.
resources() { tr '{' '\n' <"$scratch/body" | sed -n 's/^"name":"\([^"/]*\)".*"verbs":\[\([^]]*\)\].*/\1 \2/p'; }

# keys_under DIRECTORY: what follows it in each of etcd's keys.
keys_under() {
  range="{\"key\": \"$(printf %s "$1/" | base64 -w0)\", \"range_end\": \"$(printf %s "${1}0" | base64 -w0)\", \"keys_only\": true}"
  etcd -d "$range" "$own_url/v3/kv/range" | grep -o '"key": *"[^"]*' | cut -d'"' -f4 | sed 's/$/Cg==/' | base64 -d | cut -c"$((${#1} + 2))"-
}

# report_unreadable OBJECT: of the last answer.
report_unreadable() {
  unreadable=$((${unreadable:-0} + 1))
  { grep . "$scratch/body" || echo "no answer came"; } | head -c 4000 | emit "unreadable:$unreadable:$kind:$(printf %s "$1" | tr ' ' _)"
}

# The list has failed, and its error seldom says at which object.
find_unreadable() {
  cp "$scratch/body" "$scratch/refusal"
  case $kind in
    nodes) stored_as=minions ;;
    services) stored_as=services/specs ;;
    endpoints) stored_as=services/endpoints ;;
    replicationcontrollers) stored_as=controllers ;;
    ingresses.networking.k8s.io) stored_as=ingress ;;
    *) stored_as=$resource ;;
  esac
  : >"$scratch/suspects"
  # Every object of that kind would fail alike.
  if ! grep -q 'conversion webhook' "$scratch/refusal"; then
    { keys_under "$prefix/${api%/*}/$resource" | grep . || keys_under "$prefix/$stored_as"; } |
      awk -F/ -v api="$server$(path_of "$api")" -v resource="$resource" '
        { print "url = \"" api (NF > 1 ? "/namespaces/" $1 : "") "/" resource "/" $NF "\"\noutput = /dev/null" }' >"$scratch/urls"
    [ ! -s "$scratch/urls" ] || curl -gks --noproxy '*' -H "@$scratch/header" -w '%{http_code} %{url_effective}\n' -K "$scratch/urls" |
      grep -vE '^(200|404) ' | head -n 20 >"$scratch/suspects"
  fi
  while read -r _ url; do
    ask "$url" >/dev/null
    report_unreadable "$(printf %s "${url#"$server$(path_of "$api")/"}" | sed -E "s#^(namespaces/([^/]*/))?$resource/#\\2#")"
  done <"$scratch/suspects"
  [ -s "$scratch/suspects" ] || { cp "$scratch/refusal" "$scratch/body" && report_unreadable ''; }
}

# The API server decodes each object whole, and sends only its metadata.
read_objects() {
  next=
  while [ "$(ask "$server$(path_of "$api")/$resource?limit=500&continue=$next" \
    -H 'Accept: application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1')" = 200 ]; do
    objects=$((objects + $(grep -o '"kind":"PartialObjectMetadata"' "$scratch/body" | wc -l)))
    next=$(head -c 4000 "$scratch/body" | sed -n 's/^[^[]*"continue":"\([^"]*\)".*/\1/p')
    [ -n "$next" ] || return 0
  done
  find_unreadable
}

read_every_object() {
  objects=0
  # These are stored nowhere, or a second time, or need a plugin.
  printf '%s\n' componentstatuses events.events.k8s.io "$needs_kms" >"$scratch/kinds"
  [ "$(ask "$server/apis")" = 200 ] || fail "the copy's API server does not list its APIs"
  for api in v1 $(grep -o '"groupVersion":"[^"]*' "$scratch/body" | cut -d'"' -f4 | awk '!seen[$0]++'); do
    case $(ask "$server$(path_of "$api")") in
      200) ;;
      503) affirm "aggregated:$api" && continue ;;
      *) kind=$api && report_unreadable '' && continue ;;
    esac
    resources | cut -d' ' -f1 | emit "served:$api"
    for resource in $(resources | grep '"list"' | cut -d' ' -f1); do
      case $api in v1) kind=$resource ;; *) kind=$resource.${api%/*} ;; esac
      ! grep -qxF -e "$kind" -e "*.${api%/*}" "$scratch/kinds" || continue
      echo "$kind" >>"$scratch/kinds"
      read_objects
    done
  done
  echo "$objects" | emit objects
}
