"""What being watched costs one real node that is full of pods. Needs root.

python -m benchmarks.scrapes [--pods 110] [--idle-seconds 90]
"""

import argparse
import tempfile
import time
from pathlib import Path
from subprocess import PIPE

import tools.reference
from tests.e2e.machine import new_machine, until
from tests.e2e.namespace import Namespace, container

NODE = "https://10.244.0.1:10250/metrics"
API = "https://127.0.0.1:6443/metrics"
NODE_PAGES = (NODE, f"{NODE}/cadvisor", f"{NODE}/probes")
SERVER_PAGES = (API, f"{API}?component=kube-scheduler", f"{API}?component=kube-controller-manager")
HEALTH_PAGES = (f"{NODE}/slis", *[f"{API}/slis"] * 3)
SCRAPES = 20

# Runs on the machine, with a connection for each page as Prometheus has. It reads lines of URLs, and prints their size.
SCRAPER = """
import gzip, http.client, ssl, sys, urllib.parse
connections, headers = {}, {"Authorization": f"Bearer {sys.argv[1]}", "Accept-Encoding": "gzip"}
for line in sys.stdin:
    lines = 0
    for url in line.split():
        host = urllib.parse.urlsplit(url).netloc
        if url not in connections:
            connections[url] = http.client.HTTPSConnection(host, context=ssl._create_unverified_context())
        connections[url].request("GET", url.partition(host)[2], headers=headers)
        reply = connections[url].getresponse()
        assert reply.status == 200, reply.read()
        lines += gzip.decompress(reply.read()).count(b"\\n")
    print(lines, flush=True)
"""


def cpu_milliseconds(machine):
    """Of wherry's own process, with all its threads."""
    pid = (machine.data / "wherry.pid").read_text().strip()
    fields = Path(f"/proc/{machine._init}/root/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return 10 * (int(fields[11]) + int(fields[12]))


def idle(machine, seconds, every_five_seconds):
    before, began = cpu_milliseconds(machine), time.monotonic()
    for turn in range(seconds // 5):
        every_five_seconds(turn)
        time.sleep(max(began + 5 * (turn + 1) - time.monotonic(), 0))
    return (cpu_milliseconds(machine) - before) / (time.monotonic() - began)


def fill(space, count):
    main = container(
        "exec sleep 100000", resources={"requests": {"cpu": "1m"}, "limits": {"cpu": "1", "memory": "64Mi"}}
    )
    for first in range(0, count, 10):
        names = [f"pod-{number}" for number in range(first, min(first + 10, count))]
        for name in names:
            space.start(main, name=name)
        for name in names:
            until(lambda name=name: space.pod(name)["status"]["phase"] == "Running", 600)


def measure(machine, scraper, seconds):
    def scrape(*urls):
        print(*urls, file=scraper.stdin, flush=True)
        return int(scraper.stdout.readline())

    def as_kube_prometheus_does(turn):
        scrape(*HEALTH_PAGES, *(() if turn % 6 else (*NODE_PAGES, *SERVER_PAGES)))

    time.sleep(seconds / 2)
    print(f"Idle, never scraped: {idle(machine, seconds, lambda _: None):.1f} ms of CPU a second", flush=True)
    for title, pages in (("node", NODE_PAGES), ("control plane", SERVER_PAGES)):
        lines, before = scrape(*pages), cpu_milliseconds(machine)
        for _ in range(SCRAPES):
            scrape(*pages)
        each = (cpu_milliseconds(machine) - before) / SCRAPES
        print(f"A scrape of the {title}, {lines} lines: {each:.1f} ms of CPU", flush=True)
    print(f"Idle, and scraped: {idle(machine, seconds, as_kube_prometheus_does):.1f} ms of CPU a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=110)
    parser.add_argument("--idle-seconds", type=int, default=90)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        new_machine(Path(folder), tools.reference.binaries() / "kubectl") as machine,
    ):
        machine.up(node={"port": 10250})
        machine.load_busybox()
        with machine.api() as api:
            fill(Namespace(machine, api, "bench"), options.pods)
        machine.kubectl(
            "create",
            "clusterrolebinding",
            "scraper",
            "--clusterrole=system:monitoring",
            "--serviceaccount=default:default",
        )
        token = machine.kubectl("create", "token", "default").strip()
        with machine.background("python", "-c", SCRAPER, token, stdin=PIPE, stdout=PIPE) as scraper:
            measure(machine, scraper, options.idle_seconds)


if __name__ == "__main__":
    main()
