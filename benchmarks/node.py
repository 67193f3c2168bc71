"""The memory of a whole real node: wherry, containerd with its shims, and the proxy for Ingresses. Needs root.

python -m benchmarks.node [--pods 10] [--rest-seconds 30]

Memory is the proportional set size, which counts a page that several processes share once. What the pods' own
containers take is left out.
"""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import tools.reference
from benchmarks.ingress import ingress
from benchmarks.load.tree import ProcessTree
from benchmarks.pods import one_pod
from tests.e2e.machine import new_machine, until
from tests.e2e.namespace import Namespace

# By the first 15 letters of their commands, which is what the kernel keeps.
PARTS = {"wherry": "wherry", "containerd": "containerd", "containerd-shim": "Its shims", "haproxy": "HAProxy"}


def report(title, tree, seconds):
    time.sleep(seconds)
    programs = tree.memory_by_program()
    sizes = [programs[name][1]["pss_mib"] if name in programs else 0 for name in PARTS]
    print(f"| {title} | {' | '.join(f'{size:.0f} MiB' for size in (*sizes, sum(sizes)))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pods", type=int, default=10)
    parser.add_argument("--rest-seconds", type=float, default=30, help="before each measurement")
    options = parser.parse_args()
    kubectl = tools.reference.binaries() / "kubectl"
    with tempfile.TemporaryDirectory() as folder, new_machine(Path(folder), kubectl) as machine, ExitStack() as stack:
        machine.up()
        machine.load_busybox()
        tree = ProcessTree(os.getpid())
        print(f"| Node | {' | '.join(PARTS.values())} | In all |\n|{' --- |' * (len(PARTS) + 2)}")
        report("Empty", tree, options.rest_seconds)

        space = Namespace(machine, stack.enter_context(machine.api()), "bench")
        for number in range(options.pods):
            one_pod(space, f"pod-{number}")
        space.api("POST", "/apis/networking.k8s.io/v1/namespaces/bench/ingresses", ingress("web", "web.example"))
        until(lambda: "haproxy" in tree.memory_by_program())
        report(f"With {options.pods} pods and an Ingress", tree, options.rest_seconds)


if __name__ == "__main__":
    main()
