"""Finds the images that were imported into a node's containerd, which no registry could give back."""

import asyncio
import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wherry.clock import RealClock
from wherry.host import processes
from wherry.kubelet.images import ctr
from wherry.kubelet.images.node_images import imported_among
from wherry.kubelet.layout import Layout
from wherry.tasks import Tasks

_START_TRIES, _PAUSE_SECONDS = 600, 0.05


async def _digests(socket: Path) -> dict[str, str]:
    """Return the digest of each image, by each of its names. It waits for a containerd that is starting."""
    for _ in range(_START_TRIES):
        with suppress(OSError):
            return {name: record.digest for name, record in (await ctr.records(socket)).items()}
        await Tasks(RealClock()).sleep(_PAUSE_SECONDS)
    raise OSError("containerd does not answer, so its images cannot be saved")


def imported(socket: Path) -> list[str]:
    return imported_among(asyncio.run(_digests(socket)))


def has_store(node: Layout) -> bool:
    return (node.containerd / "root").exists()


def is_running(node: Layout) -> bool:
    return bool(processes.processes_with("--config", str(node.containerd / "config.toml")))


@contextmanager
def temporary_containerd(node: Layout) -> Iterator[Path]:
    """Run a containerd that serves only a stopped node's images, and yield its socket."""
    with tempfile.TemporaryDirectory(prefix="wherry-") as folder:
        config, socket = Path(folder, "config.toml"), Path(folder, "containerd.sock")
        unused = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
        config.write_text(f"version = 2\ndisabled_plugins = {json.dumps(unused)}\n")
        places = ["--root", node.containerd / "root", "--state", Path(folder, "state"), "--address", socket]
        # If this process is killed, a containerd that lived on would keep the node's own from starting.
        command = [_program("setpriv"), "--pdeathsig", "TERM", _program("containerd"), "--config", config, *places]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                yield socket
            finally:
                process.terminate()


def _program(name: str) -> str:
    if found := processes.find_program(name):
        return found
    raise OSError(f"{name} is not installed, so the images cannot be saved. Run `wherry doctor --fix`")
