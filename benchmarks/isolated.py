"""`Cluster(runtime="containerd")` against upstream's start, and the reset between two tests. Needs root.

python -m benchmarks.isolated [--rounds 3] [--resets 5] [--no-upstream]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import tools.reference
from benchmarks import pods
from benchmarks.__main__ import show
from tests.builders import pod
from tests.e2e.machine import IMAGE, busybox_archive
from tests.e2e.namespace import Namespace
from wherry import Cluster
from wherry.isolated.machine import Machines

ROWS = (("Start to the first real pod Ready", "ms", 4, "first"),)


def upstream():
    with tempfile.TemporaryDirectory() as folder, pods.upstream(Path(folder), tools.reference.binaries()) as started:
        machine, began = started
        with machine.api() as api:
            pods.one_pod(Namespace(machine, api, "bench"), "first")
            return {"first": 1000 * (time.perf_counter() - began)}


def run_pods(cluster, archive, count):
    cluster.load_image(archive)
    main = {"name": "main", "image": IMAGE, "command": ["sleep", "1000"]}
    cluster.apply([pod(f"pod-{number}", containers=[main]) for number in range(count)])
    cluster.wait("pods", count=count, condition="Ready", timeout=120)


def wherry(archive):
    """Its clock also runs while containerd starts, and while the image is loaded."""
    began = time.perf_counter()
    with Cluster(runtime="containerd") as cluster:
        run_pods(cluster, archive, 1)
        return {"first": 1000 * (time.perf_counter() - began)}


def resets(archive, count):
    """Yield the time from one test's end, with three pods running, to the next one's start, as the fixture takes it."""
    machines, ended = Machines(), None
    try:
        for _ in range(count + 1):
            cluster = Cluster(runtime="containerd")
            cluster._cluster._kept_machines = machines
            with cluster:
                assert cluster.kubeconfig.exists()
                if ended:
                    yield 1000 * (time.perf_counter() - ended)
                assert not cluster.list("pods")
                run_pods(cluster, archive, 3)
                ended = time.perf_counter()
    finally:
        machines.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--resets", type=int, default=5)
    parser.add_argument("--upstream", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (archive := Path(folder, "busybox.tar")).write_bytes(busybox_archive())
        theirs, ours = [], []
        for _ in range(options.rounds):
            theirs += [upstream()] if options.upstream else []
            ours += [wherry(archive)]
        show(ROWS, theirs, ours)
        times = list(resets(archive, options.resets))
    print(f"A reset between tests takes {statistics.median(times):.0f} ms ({min(times):.0f} to {max(times):.0f}).")


if __name__ == "__main__":
    main()
