"""Reads the settings that are in force on the lab's nodes and addons, and compares two readings.

A setting has a name such as cp1/kube-apiserver/flags/audit-log-path, w1/kubelet/config/maxPods or
coredns/deployment/spec/replicas. What kubeadm and the kubelet change from one version to the next is left out.
"""

import http.client
import json
import os
import re
import subprocess
import time
import urllib.error
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

Json = Any
Get = Callable[[str], Json]

COMPONENTS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
POD_FIELDS = ("initContainers", "volumes", "hostNetwork", "hostAliases", "priorityClassName", "securityContext")
CERTIFICATES = ("apiserver", "etcd/server", "etcd/peer")
ADDONS = {
    "coredns/deployment": "/apis/apps/v1/namespaces/kube-system/deployments/coredns",
    "coredns/configmap": "/api/v1/namespaces/kube-system/configmaps/coredns",
    "coredns/service": "/api/v1/namespaces/kube-system/services/kube-dns",
    "kube-proxy/daemonset": "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy",
    "kube-proxy/configmap": "/api/v1/namespaces/kube-system/configmaps/kube-proxy",
}
BOOKKEEPING = re.compile(
    r"kubernetes\.io/config\.|kubectl\.kubernetes\.io/|deployment\.kubernetes\.io/revision"
    r"|deprecated\.daemonset\.|kubeadm\.kubernetes\.io/component-config\.hash"
)
SYSTEMD_ENV = re.compile(r"KUBELET_|INVOCATION_ID$|JOURNAL_STREAM$|SYSTEMD_EXEC_PID$|MEMORY_PRESSURE_")
COREFILE = "coredns/configmap/data/Corefile"
PROBE_PORTS = ("probe-port", "liveness-probe", "readiness-probe")
# Defaults that a kubelet shows only from some version on.
NEW_KUBELET_DEFAULTS: dict[str, Json] = {
    "mergeDefaultEvictionSettings": False,
}


def new_readiness_probe(component: str, port: int, scheme: str) -> list[tuple[str, Json, Json]]:
    probe = {
        "failureThreshold": 3, "periodSeconds": 1, "successThreshold": 1, "timeoutSeconds": 15,
        "httpGet/host": "127.0.0.1", "httpGet/path": "/readyz", "httpGet/port": port, "httpGet/scheme": scheme,
    }
    return [(f"/{component}/readinessProbe/{name}", None, value) for name, value in probe.items()]


# By minor: the end of a setting's name, and its values before and since, where kubeadm or the kubelet changes it.
CHANGED_BY: dict[int, list[tuple[str, Json, Json]]] = {
    25: [
        ("/etcd/flags/watch-progress-notify-interval", None, ["5s"]),
        ("/etcd/livenessProbe/httpGet/path", "/health", "/health?exclude=NOSPACE&serializable=true"),
        ("/etcd/startupProbe/httpGet/path", "/health", "/health?serializable=false"),
        ("/kubelet/config/localStorageCapacityIsolation", None, True),
    ],
    30: [
        ("/kubelet/config/containerLogMaxWorkers", None, 1),
        ("/kubelet/config/containerLogMonitorInterval", None, "10s"),
        ("/kubelet/config/logging/options/text/infoBufferSize", None, "0"),
        ("/kubelet/config/podLogsDir", None, "/var/log/pods"),
    ],
    31: [
        ("/etcd/livenessProbe/httpGet/path", "/health?exclude=NOSPACE&serializable=true", "/livez"),
        ("/etcd/startupProbe/httpGet/path", "/health?serializable=false", "/readyz"),
        *new_readiness_probe("etcd", 2381, "HTTP"),
        ("/kubelet/config/failCgroupV1", None, False),
    ],
    32: [
        *((f"/kube-scheduler/{probe}Probe/httpGet/path", "/healthz", "/livez") for probe in ("liveness", "startup")),
        *new_readiness_probe("kube-scheduler", 10259, "HTTPS"),
    ],
}


@dataclass
class Reading:
    values: dict[str, Json] = field(default_factory=dict)
    # Prefixes of the names that could not be read, as on a machine that is off.
    unread: list[str] = field(default_factory=list)
    addresses: dict[str, str] = field(default_factory=dict)
    oldest_minor: int = 0
    endpoint: str = ""


def flatten(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, list) and value and all(isinstance(item, dict) and "name" in item for item in value):
        by_name = {item["name"]: item for item in value}
        if len(by_name) == len(value):
            value = {key: {k: v for k, v in item.items() if k != "name"} or True for key, item in by_name.items()}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flatten(f"{name}/{key}", item)
    elif value is not None and value != []:
        yield name, value


def flags(argv: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for word, following in zip(argv, [*argv[1:], "-"]):
        if word.startswith("-"):
            name, equals, value = word.lstrip("-").partition("=")
            found.setdefault(name, []).append(value if equals else "true" if following.startswith("-") else following)
    return found


def metadata(item: Json) -> Json:
    meta = item["metadata"]
    annotations = {k: v for k, v in meta.get("annotations", {}).items() if not BOOKKEEPING.match(k)}
    return {"labels": meta.get("labels"), "annotations": annotations}


def container(spec: Json) -> Json:
    spec = dict(spec)
    del spec["image"]
    spec["flags"] = flags(spec.pop("command", []) + spec.pop("args", []))
    ports = spec.get("ports", [])
    numbers = {port.get("name"): port["containerPort"] for port in ports}
    spec["ports"] = [port for port in ports if port.get("name") not in PROBE_PORTS]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        if request := spec.get(probe, {}).get("httpGet"):
            request["port"] = numbers.get(request["port"], request["port"])
    return spec


def component(pod: Json) -> Json:
    main, *sidecars = map(container, pod["spec"]["containers"])
    # kubeadm derives this from the timeout of whichever command wrote the manifest.
    main.get("startupProbe", {}).pop("failureThreshold", None)
    if main.pop("name") == "etcd":
        own = {k.removeprefix("experimental-"): v for k, v in main["flags"].items() if not k.startswith("initial-cluster")}
        for gate in ",".join(own.pop("feature-gates", [])).split(","):
            if gate:
                name, _, value = gate.partition("=")
                own["initial-corrupt-check" if name == "InitialCorruptCheck" else f"feature-gates/{name}"] = [value]
        main["flags"] = own
    return main | metadata(pod) | {"sidecars": sidecars, "pod": {key: pod["spec"].get(key) for key in POD_FIELDS}}


def addon(item: Json) -> Json:
    spec = item.get("spec", {})
    if template := spec.pop("template", None):
        pod = template["spec"]
        pod["containers"] = [container(own) for own in pod["containers"]]
        pod["tolerations"] = sorted(json.dumps(own, sort_keys=True) for own in pod.get("tolerations", []))
        spec["pod"] = pod | metadata(template)
    # kubeadm indents a Corefile anew when it migrates it, and keeps a copy.
    data = {
        key: [" ".join(line.split()) for line in text.splitlines() if line.strip()]
        for key, text in item.get("data", {}).items()
        if key != "Corefile-backup"
    }
    return {"exists": True, "spec": spec, "data": data} | metadata(item)


def on(machine: str, script: str) -> str:
    """Needs no login, so a scenario may do as it likes to sshd and sudo."""
    root = f"{os.environ['LAB_DIR']}/{os.environ['LAB_NAME']}/runc"
    argv = ["runc", "--root", root, "exec", machine, "sh", "-ec", script]
    return subprocess.run(argv, check=True, text=True, capture_output=True, stdin=subprocess.DEVNULL, timeout=20).stdout


def kubelet_process(node: str) -> Json:
    argv, environ = on(node, 'cd "/proc/$(pgrep -xo kubelet)"; cat cmdline; echo; cat environ').split("\0\n", 1)
    own = {name: list(dict.fromkeys(values)) for name, values in flags(argv.split("\0")).items()}
    # The runtime's socket moves from a flag to the configuration, where it is compared.
    for name in ("pod-infra-container-image", "container-runtime-endpoint"):
        own.pop(name, None)
    if own.get("hostname-override") == [node]:
        del own["hostname-override"]
    taints = ",".join(own.get("register-with-taints", [])).split(",")
    own["register-with-taints"] = [taint for taint in taints if taint and not taint.startswith("kupgrade/")]
    pairs = (pair.partition("=") for pair in environ.split("\0") if pair)
    return {
        "flags": own,
        "env": {name: value for name, _, value in pairs if not SYSTEMD_ENV.match(name)},
        "server": on(node, f"sed -n 's/^ *server: *//p' {own['kubeconfig'][-1]}").strip(),
    }


def kubelet_config(get: Get, node: str) -> Json:
    config = get(f"/api/v1/nodes/{node}/proxy/configz")["kubeletconfig"]
    config["registerWithTaints"] = [t for t in config.get("registerWithTaints", []) if not t["key"].startswith("kupgrade/")]
    return {k: v for k, v in config.items() if (k, v) not in NEW_KUBELET_DEFAULTS.items()}


def certificate_names(node: str) -> Json:
    listing = on(node, f"""cd /etc/kubernetes/pki 2>/dev/null || exit 0
        for name in {" ".join(CERTIFICATES)}; do
            [ ! -e $name.crt ] || echo $name $(openssl x509 -in $name.crt -noout -ext subjectAltName)
        done""")
    return {line.split()[0]: sorted(set(re.findall(r"(?:DNS|IP Address):([^, ]+)", line))) for line in listing.splitlines()}


def read_node(get: Get, node: Json, mirror_pods: list[Json]) -> Reading:
    name, reading = node["metadata"]["name"], Reading()
    # A kubelet that has only just started may not serve yet.
    is_ready = any(c["type"] == "Ready" and c["status"] == "True" for c in node["status"].get("conditions", []))
    deadline = time.monotonic() + (10 if is_ready else 0)

    def attempt(source: Callable[[], Json], *prefixes: str) -> Json:
        while is_on:
            try:
                return source()
            except (OSError, ValueError, http.client.HTTPException, subprocess.SubprocessError):
                if time.monotonic() > deadline:
                    break
                time.sleep(0.5)
        reading.unread += [f"{name}/{prefix}" for prefix in prefixes]
        return {}

    try:
        is_on = bool(on(name, "echo on"))
    except subprocess.SubprocessError:
        is_on = False
    found = {
        "kubelet": attempt(lambda: kubelet_process(name), "kubelet/flags", "kubelet/env", "kubelet/server"),
        "kubelet/config": attempt(lambda: kubelet_config(get, name), "kubelet/config"),
        "certificates": attempt(lambda: certificate_names(name), "certificates"),
    }
    # A mirror pod can lag behind its manifest, so it stands in only for a kubelet that does not answer.
    pods = attempt(lambda: get(f"/api/v1/nodes/{name}/proxy/pods")["items"]) or mirror_pods
    for pod in pods:
        if (part := pod["metadata"]["name"].removesuffix(f"-{name}")) in COMPONENTS:
            found[part] = component(pod)
    reading.values = dict(flatten(name, found))
    reading.addresses = {name: a["address"] for a in node["status"].get("addresses", []) if a["type"] == "InternalIP"}
    return reading


def read(get: Get, nodes: dict[str, Json]) -> Reading:
    mirror_pods = get("/api/v1/namespaces/kube-system/pods?labelSelector=tier%3Dcontrol-plane")["items"]
    kubelets = filter(None, (node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes.values()))
    reading = Reading(oldest_minor=min(int(version.split(".")[1]) for version in kubelets))
    config = get("/api/v1/namespaces/kube-system/configmaps/kubeadm-config")["data"]["ClusterConfiguration"]
    reading.endpoint = "https://" + "".join(re.findall(r"^controlPlaneEndpoint: (.*)", config, re.M))
    with ThreadPoolExecutor(8) as pool:
        for own in pool.map(lambda node: read_node(get, node, mirror_pods), nodes.values()):
            reading.values |= own.values
            reading.unread += own.unread
            reading.addresses |= own.addresses
    for name, path in ADDONS.items():
        try:
            reading.values.update(flatten(name, addon(get(path))))
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            reading.values[f"{name}/exists"] = False
    return reading


def handed_on(before: Reading, after: Reading, replacements: dict[str, str]) -> dict[str, Json]:
    """The old settings, with each replacement's name and address in place of its predecessor's."""
    values = {}
    for name, value in before.values.items():
        old, rest = name.split("/", 1)
        new = replacements.get(old, old)
        if new != old:
            text = re.sub(rf"(?<![a-z0-9]){re.escape(old)}(?![a-z0-9])", new, json.dumps(value))
            if old in before.addresses and new in after.addresses:
                text = re.sub(rf"(?<![0-9]){re.escape(before.addresses[old])}(?![0-9])", after.addresses[new], text)
            value = sorted(json.loads(text)) if rest.startswith("certificates/") else json.loads(text)
        values[f"{new}/{rest}"] = value
    return values


def difference(was: Json, now: Json) -> str:
    if isinstance(was, list) and isinstance(now, list) and len(was) > 3:
        lost, gained = [item for item in was if item not in now], [item for item in now if item not in was]
        if lost or gained:
            return f"lost {lost}, gained {gained}"
    return f"was {'unset' if was is None else was}, is {'unset' if now is None else now}"


def without_cache_rules(corefile: list[str]) -> list[str]:
    """kubeadm 1.32 adds them to a Corefile that nobody has edited."""
    rules = "cache 30 {\ndisable success cluster.local\ndisable denial cluster.local\n}"
    return "\n".join(corefile).replace(rules, "cache 30").splitlines()


def faults(before: Reading, after: Reading, replacements: dict[str, str], version: str, changes: set[str]) -> list[str]:
    was, now = handed_on(before, after, replacements), after.values
    unknown = [f"{replacements.get(node, node)}/{rest}" for node, rest in (name.split("/", 1) for name in before.unread)]
    found = [f"{name}: cannot be read" for name in after.unread if name not in unknown]
    # An addon's object that has come or gone is one fault.
    whole = [name for name in ADDONS if was[f"{name}/exists"] != now[f"{name}/exists"]]
    skipped = (*unknown, *after.unread, *whole)
    # A node that has come or gone is a fault of another kind.
    owners = {name.split("/")[0] for name in was} & {name.split("/")[0] for name in now}
    changed = {
        name
        for name in was.keys() | now.keys()
        if was.get(name) != now.get(name) and name.split("/")[0] in owners and not name.startswith(skipped)
    } | {f"{name}/exists" for name in whole}
    minor = int(version.split(".")[1])
    upstream = [change for since, changes_of in CHANGED_BY.items() if before.oldest_minor < since <= minor for change in changes_of]
    changed -= {name for name in changed for end, *values in upstream if name.endswith(end) and values == [was.get(name), now.get(name)]}
    if before.oldest_minor < 32 <= minor and was.get(COREFILE) == without_cache_rules(now.get(COREFILE, [])):
        changed.discard(COREFILE)
    if minor >= 33:
        # kubeadm points a control plane's kubelet at its own API server.
        for node, address in after.addresses.items():
            name = f"{node}/kubelet/server"
            if f"{node}/kube-apiserver/flags/secure-port" in now and (was.get(name), now.get(name)) == (before.endpoint, f"https://{address}:6443"):
                changed.discard(name)
    found += [f"{name}: {difference(was.get(name), now.get(name))}" for name in sorted(changed - changes)]
    found += [f"{name}: has not changed" for name in sorted(changes - changed)]
    return [f"setting {fault}" for fault in found]
