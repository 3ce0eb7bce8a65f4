# proxy-health ADDRESS POD_UID: whether kube-proxy answers there, and else the end of that pod's log.
. ./lib.sh
if curl -gfs -m 3 --noproxy '*' -o /dev/null "http://$1/healthz" || curl -gfs -m 3 --noproxy '*' -o /dev/null "http://$1/livez"; then
  affirm healthy
else
  find /var/log/pods -path "*_$2/*.log" -size +0 -printf '%T@ %p\n' | sort -n | tail -n 1 | cut -d' ' -f2- | xargs -r tail -n 20 | cut -d' ' -f4- | emit said
fi
