"""wherry's proxy against HAProxy configured by hand, and what changes and restarts cost its clients.

python -m benchmarks.ingress [--sites 100] [--seconds 1] [--rounds 25] [--changes 1000]

It needs root, HAProxy and wrk, and makes namespaces of its own.
"""

import argparse
import http.client
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from wherry.host.processes import processes_with, search_path
from wherry.pki import tls
from wherry.pki.kubeconfig import Kubeconfig

ENDPOINTS = [f"192.0.2.{number}" for number in range(1, 5)]
COMMON = "defaults\n mode http\n timeout connect 3s\n timeout client 60s\n timeout server 60s\n"
ORIGIN = f"""global\n nbthread 1\n{COMMON}frontend pods
 bind :8080
 http-request return status 200 content-type text/plain string ok
"""
INGRESSES = "/apis/networking.k8s.io/v1/namespaces/default/ingresses"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"


def by_hand(folder, sites, port, is_alike):
    """What one would write for these sites: a map of the hosts, a rule for the other path, and X-Forwarded-For.

    One that `is_alike` also sets the other headers that wherry does, and takes and retries the same requests.
    """
    (folder / "hosts.map").write_text("".join(f"site-{number}.test web\n" for number in range(sites)))
    headers = {"for": "%[src]", "proto": "http"} | ({"host": "%[req.hdr(host)]", "port": "80"} if is_alike else {})
    lines = ["global", "maxconn 4096", *["tune.bufsize 32768"] * is_alike, COMMON, "frontend sites", f"bind :{port}"]
    lines += [f"http-request set-header x-forwarded-{name} {value}" for name, value in headers.items()]
    lines += ["http-request set-header x-real-ip %[src]"] * is_alike
    lines += ["use_backend web if { path_beg /api/ }", f"use_backend %[req.hdr(host),lower,map({folder}/hosts.map)]"]
    lines += ["backend web", "balance roundrobin", *["retry-on conn-failure empty-response"] * is_alike]
    return "\n".join([*lines, *(f"server {each} {each}:8080" for each in ENDPOINTS[:2]), ""])


def start_haproxy(file, text):
    file.write_text(text)
    subprocess.run(["haproxy", "-D", "-f", file], check=True)
    return next(iter(processes_with("-f", str(file))))


class Api:
    def __init__(self, file):
        self.config = Kubeconfig.read(file)
        self.connection = None

    def __call__(self, method, path, body=None):
        if not self.connection:
            context = tls.trusting(self.config.authority)
            tls.present(context, self.config.certificate, self.config.key)
            self.connection = http.client.HTTPSConnection("127.0.0.1", 6443, context=context)
        self.connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
        reply = self.connection.getresponse()
        assert reply.status < 300, reply.read()
        return reply.read()

    def median_ms(self, seconds):
        times, end = [], time.perf_counter() + seconds
        while (began := time.perf_counter()) < end:
            self("GET", "/api/v1/namespaces/default")
            times.append(1000 * (time.perf_counter() - began))
            time.sleep(0.01)
        return statistics.median(times)


def ingress(name, host):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    paths = [{"path": path, "pathType": "Prefix", "backend": backend} for path in ("/", "/api")]
    return {"metadata": {"name": name}, "spec": {"rules": [{"host": host, "http": {"paths": paths}}]}}


def endpoints(*addresses):
    metadata = {"name": "web", "labels": {"kubernetes.io/service-name": "web"}}
    listed = [{"addresses": [each]} for each in addresses]
    return {"metadata": metadata, "addressType": "IPv4", "ports": [{"port": 8080}], "endpoints": listed}


def wait_until_served(host):
    while True:
        with closing(http.client.HTTPConnection("127.0.0.1")) as connection, suppress(ConnectionRefusedError):
            connection.request("GET", "/", headers={"Host": host})
            if connection.getresponse().status == 200:
                return
        time.sleep(0.01)


def cpu_seconds(pid):
    return sum(int(each.read_text().split()[0]) for each in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


@contextmanager
def traffic(port, connections=32):
    """Yield a dict, which has the numbers of requests and of failures once the block has ended."""
    flags = ["-t1", f"-c{connections}", "-d1h", "--timeout", "30s", "-H", "Host: site-0.test"]
    counts = {}
    with subprocess.Popen(["wrk", *flags, f"http://127.0.0.1:{port}/a/page"], stdout=subprocess.PIPE, text=True) as wrk:
        try:
            yield counts
        finally:
            wrk.send_signal(signal.SIGINT)
        report = wrk.stdout.read()
    counts["requests"] = int(re.search(r"(\d+) requests in", report)[1])
    counts["failures"] = sum(map(int, re.findall(r"(?:connect|read|write|timeout|3xx responses:) (\d+)", report)))


def one_round(port, proxy, server, api, seconds):
    before = cpu_seconds(proxy), cpu_seconds(server)
    began = time.perf_counter()
    with traffic(port) as counts:
        latency = api.median_ms(seconds)
    seconds = time.perf_counter() - began
    assert not counts["failures"]
    return {
        "Requests a second": counts["requests"] / seconds,
        "µs of the proxy's CPU for a request": 1e6 * (cpu_seconds(proxy) - before[0]) / counts["requests"],
        "Median ms of a get from the API meanwhile": latency,
        "ms of wherry's own CPU a second": 1000 * (cpu_seconds(server) - before[1]) / seconds,
    }


def compare(folder, api, options):
    server = int((folder / "data" / "wherry.pid").read_text())
    own = int(next(Path("/run").glob("*.proxy/haproxy.pid")).read_text())
    subjects = {80: own}
    for port, is_alike in ((81, True), (82, False)):
        subjects[port] = start_haproxy(folder / f"{port}.cfg", by_hand(folder, options.sites, port, is_alike))
    rounds = [
        [one_round(*each, server, api, options.seconds) for each in subjects.items()] for _ in range(options.rounds)
    ]
    print("| | wherry | By hand, alike | wherry's over that | By hand, the least | wherry's over that |")
    print("| --- " * 6 + "|")
    for title in rounds[0][0]:
        cells = [f"{statistics.median(each[0][title] for each in rounds):,.1f}"]
        for side in (1, 2):
            cells.append(f"{statistics.median(each[side][title] for each in rounds):,.1f}")
            cells.append(f"{statistics.median(each[0][title] / each[side][title] for each in rounds):.2f}")
        print(f"| {title} | {' | '.join(cells)} |")
    resident = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{own}/status").read_text())[1])
    print(f"The proxy has {resident / 1024:.0f} MiB.")


def change(api, count):
    """Change an endpoint and a route in turn. Each route is awaited, so that no two changes merge."""
    with traffic(80, 8) as counts:
        began = time.perf_counter()
        for number in range(count // 2):
            api("PUT", f"{SLICES}/web", endpoints(ENDPOINTS[number % 4], ENDPOINTS[(number + 1) % 4]))
            api("PUT", f"{INGRESSES}/changing", ingress("changing", f"changed-{number}.test"))
            wait_until_served(f"changed-{number}.test")
        each = 2000 * (time.perf_counter() - began) / count
    print(
        f"{count} changes, {each:.0f} ms for each pair: {counts['failures']} of {counts['requests']:,} requests lost."
    )


def run(folder, options):
    os.environ |= {"WHERRY_DATA_DIR": str(folder / "data"), "PATH": search_path()}
    wherry = [sys.executable, "-m", "wherry"]
    start_haproxy(folder / "origin.cfg", ORIGIN)
    subprocess.run(
        [*wherry, "up", "--detach", "--runtime", "containerd", "--nodes", "0"], check=True, capture_output=True
    )
    api = Api(folder / "data" / "kubeconfig")
    api("POST", "/api/v1/namespaces/default/services", {"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}})
    api("POST", SLICES, endpoints(*ENDPOINTS[:2]))
    for number in range(options.sites):
        api("POST", INGRESSES, ingress(f"site-{number}", f"site-{number}.test"))
    api("POST", INGRESSES, ingress("changing", "last.test"))
    wait_until_served("last.test")

    compare(folder, api, options)
    change(api, options.changes)
    with traffic(80, 8) as counts:
        for _ in range(3):
            subprocess.run([*wherry, "restart"], check=True, capture_output=True)
    print(f"3 restarts of wherry: {counts['failures']} of {counts['requests']:,} requests lost.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag, default in (("--sites", 100), ("--seconds", 1), ("--rounds", 25), ("--changes", 1000)):
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    if os.getpid() != 1:  # Whatever it starts ends with its namespaces.
        namespaces = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvp("unshare", [*namespaces, sys.executable, "-m", "benchmarks.ingress", *sys.argv[1:]])
    subprocess.run(
        ["sh", "-ec", "mount -t tmpfs tmpfs /run; ip link set lo up; ip address add 192.0.2.1/24 dev lo"], check=True
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        run(Path(folder), options)


if __name__ == "__main__":
    main()
