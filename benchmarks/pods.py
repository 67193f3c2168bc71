"""Real containers on one node, under upstream's components and under wherry. Needs root.

python -m benchmarks.pods [--rounds 3] [--pods 10] [--idle-seconds 30] [--alone]
"""

import argparse
import asyncio
import http.client
import json
import os
import socket
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import tools.reference
from benchmarks.__main__ import show
from benchmarks.load.tree import ProcessTree
from tests.e2e.components.kubeadm import new_kubeadm_host
from tests.e2e.machine import IMAGE, TIMEOUT, new_machine
from tests.e2e.namespace import Namespace
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import Cri

ROWS = (
    ("Start to the first real pod Ready", "ms", 3, "first"),
    ("One real pod, from create to Ready", "ms", 3, "pod"),
    ("CPU when idle, with one real node", "ms a second", 4, "idle"),
)


@contextmanager
def upstream(folder, binaries):
    """As kubeadm sets it up, and with the image at hand. The clock starts after that."""
    with new_kubeadm_host(folder, binaries, "true") as host:
        host.start_runtime()
        began = time.perf_counter()
        host.from_manifest(binaries, "etcd")
        host.from_manifest(binaries, "kube-apiserver", "--feature-gates=WatchList=false")
        soon(lambda: host.succeeds("kubectl", "get", "--raw", "/readyz"))
        for name in ("kube-controller-manager", "kube-scheduler"):
            host.from_manifest(binaries, name, "--leader-elect=false")
        host.kubeadm("init phase bootstrap-token")
        host.start_node(binaries)
        yield host.machine, began


@contextmanager
def wherry(folder, binaries):
    """Its clock also runs while containerd starts, and while the image is made."""
    with new_machine(folder, binaries / "kubectl") as machine:
        began = time.perf_counter()
        machine.up()
        machine.pack_busybox()
        yield machine, began


def soon(holds):
    for _ in range(12_000):
        try:
            if holds():
                return
        except LookupError:
            pass
        time.sleep(0.01)
    sys.exit("A wait did not end.")


def one_pod(space, name):
    """It watches, since to poll would take a third of a core from the pod, and none from the bare calls."""
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(TIMEOUT)
        connection.sock.connect(str(space.api.path))
        connection.request("GET", f"{space.root}/pods?watch=true&fieldSelector=metadata.name%3D{name}")
        events = connection.getresponse()
        began = time.perf_counter()
        space.start(name=name, nodeName="")
        for line in events:
            conditions = json.loads(line)["object"]["status"].get("conditions", ())
            if any((each["type"], each["status"]) == ("Ready", "True") for each in conditions):
                return 1000 * (time.perf_counter() - began)
    sys.exit("A watch ended early.")


async def bare_calls(address, group, name):
    """What the runtime alone takes for such a pod."""
    linux = m.LinuxPodSandboxConfig(cgroup_parent=group)
    sandbox = m.PodSandboxConfig(metadata=m.PodSandboxMetadata(name=name, namespace="bare", uid=name), linux=linux)
    image, command = m.ImageSpec(image=IMAGE), ("sleep", "1000")
    config = m.ContainerConfig(metadata=m.ContainerMetadata(name="main"), image=image, command=command)
    with Cri(address) as cri:
        began = time.perf_counter()
        made = (await cri.call(m.RunPodSandboxRequest(config=sandbox), m.RunPodSandboxResponse)).pod_sandbox_id
        creation = m.CreateContainerRequest(pod_sandbox_id=made, config=config, sandbox_config=sandbox)
        container = (await cri.call(creation, m.CreateContainerResponse)).container_id
        await cri.call(m.StartContainerRequest(container_id=container), m.StartContainerResponse)
        return 1000 * (time.perf_counter() - began)


def one_round(subject, options):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        machine, began = stack.enter_context(subject(folder, tools.reference.binaries()))
        space = Namespace(machine, stack.enter_context(machine.api()), "bench")
        one_pod(space, "first")
        results = {"first": 1000 * (time.perf_counter() - began)}
        tree = ProcessTree(os.getpid())
        time.sleep(options.idle_seconds / 3)
        before = tree.cpu_seconds()
        time.sleep(options.idle_seconds)
        results["idle"] = 1000 * (tree.cpu_seconds() - before) / options.idle_seconds
        pods, bare = [], []
        for name in (f"pod-{number}" for number in range(options.pods)):  # In turn, so that both meet the same load.
            pods.append(one_pod(space, name))
            if subject is wherry:
                bare.append(asyncio.run(bare_calls(machine.layout.socket, machine.layout.cgroup, name)))
        results["pod"] = statistics.median(pods)
        results["bare"] = statistics.median(bare) if bare else 0
        return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pods", type=int, default=10)
    parser.add_argument("--idle-seconds", type=float, default=30)
    parser.add_argument("--alone", action="store_true", help="leave upstream out")
    options = parser.parse_args()
    theirs, ours = [], []
    for _ in range(options.rounds):
        theirs += [] if options.alone else [one_round(upstream, options)]
        ours.append(one_round(wherry, options))
    show(ROWS, theirs, ours)
    print(
        f"A pod takes {statistics.median(each['pod'] / each['bare'] for each in ours):.2f} times the bare calls to CRI."
    )


if __name__ == "__main__":
    main()
