# shellcheck shell=bash
# The recipes for a chat's webhook and for patching the OS: only a node that asks for it reboots.
# lab: 1 2

# recipe FILE: for this lab.
recipe() { sed 's/^version: .*/version: 1.32.3/; s/, cp2, cp3//; s/, w3//' "$LAB_SRC/../../plans/$1" | plan; }
# When each machine's first process began.
boots() { for node in cp1 w1 w2; do echo "$node $(on "$node" 'cut -d" " -f22 /proc/1/stat')"; done; }
rebooted_since() { diff <(echo "$1") <(boots) | sed -n 's/^> \([a-z0-9]*\) .*/\1/p' || true; }

python3 -c '
import http.server, json
class Chat(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        print(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"], flush=True)
        self.send_response(204)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 8099), Chat).serve_forever()' >chat 2>/dev/null &
chat=$!
trap 'kill $chat' EXIT
export CHAT_WEBHOOK=http://127.0.0.1:8099/secret-path no_proxy=127.0.0.1

step "one node of three asks for a reboot"
cp "$LAB_SRC/../../plans/chat/notify.sh" .
recipe chat/plan.yaml
on w1 'touch /run/reboot-required'
before=$(boots)
show_commands
judged 1.32.3 -- apply
ran_as_shown
same "the nodes that have rebooted" w1 "$(rebooted_since "$before")"
cp chat output
says 'draining w1'
says 'w1: upgraded, and it has rebooted'
says 'has ended: upgraded'
never_says 'cp1|w2'
exits 0 apply
says 'nothing to do'

step "a failure is posted too"
on w2 'touch /run/reboot-required'
sed -i 's#^hooks:#&\n  gate: {run: "false", timeout: 2s}#' plan.yaml
exits 1 apply
grep 'failed: .*gate' chat
kupgrade abort plan.yaml --yes
on w2 'rm /run/reboot-required'
same "files that hold the webhook's URL" "" "$(grep -rl secret-path state plan.yaml.checkpoint || true)"

step "the OS is patched, and a package on w2 asks for a reboot"
# shellcheck disable=SC2016 # for the node
on w2 'mkdir -p /srv/repository /root/kernel/DEBIAN; cd /root
  printf "#!/bin/sh\n[ -z \"\$2\" ] || touch /run/reboot-required\n" >kernel/DEBIAN/postinst; chmod +x kernel/DEBIAN/postinst
  for version in 1 2; do
    printf "Package: kernel\nVersion: $version\nArchitecture: all\nMaintainer: lab\nDescription: asks for a reboot\n" >kernel/DEBIAN/control
    dpkg-deb -b kernel "/srv/repository/$version.deb"
  done
  cd /srv/repository; dpkg -i 1.deb
  { cat /root/kernel/DEBIAN/control; echo "Filename: ./2.deb"; echo "Size: $(stat -c %s 2.deb)"; echo "SHA256: $(sha256sum <2.deb | cut -d" " -f1)"; } >Packages
  echo "deb [trusted=yes] file:/srv/repository ./" >/etc/apt/sources.list.d/os.list'
recipe os-patches.yaml
before=$(boots)
sed -i "s/^window: .*/window: $(date -u -d '3 days' +%a) 22:00-04:00 UTC/" plan.yaml
exits 4 apply
sed -i "s/^window: .*/window: $(date -u -d '1 hour ago' '+%a %H:%M')-$(date -u -d '2 hours' +%H:%M) UTC/" plan.yaml
judged 1.32.3 -- apply
same "the nodes that have rebooted" w2 "$(rebooted_since "$before")"
same "w2's package" 2 "$(on w2 'dpkg-query -W kernel' | cut -f2)"
exits 0 apply
says 'nothing to do'
nothing_is_left
nodes_are_clean
