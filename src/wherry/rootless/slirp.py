"""Runs slirp4netns, which carries the cluster's traffic to the outside through the user's own sockets.

Unlike pasta it needs no route at its start, and leaves the host's own addresses within the pods' reach.
"""

import logging
import os
import subprocess
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path

from wherry.host import processes
from wherry.rootless.host_network import HostNetwork
from wherry.rootless.namespaces import Holder
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
PROGRAM = "slirp4netns"
RANGE = IPv4Network("10.94.0.0/24")  # Its default is the range in which QEMU and VirtualBox put the host itself.
_LINK = "outside"
_RETRY_SECONDS = 5
# Its sandbox unmounts all that it does not need, which would reach the cluster through shared mounts.
_APART = ("unshare", "--mount", "--propagation=private")
_OPTIONS = (
    "--configure",
    f"--cidr={RANGE}",
    "--mtu=65520",
    # Either of these would give pods a way to the host's loopback.
    "--disable-host-loopback",
    "--disable-dns",
    # It parses what pods send.
    "--enable-sandbox",
    "--enable-seccomp",
    "--netns-type=path",
)


def ensure_running(holder: Holder, errors: Path) -> int:
    """Return its process, once its link is up. It blocks, must run on the host's network, and raises OSError."""
    target = (str(holder.namespace("net")), _LINK)
    if not (running := processes.processes_with(*target)):
        _start(target, errors)
        running = processes.processes_with(*target)
    if not running:
        raise OSError(f"{PROGRAM} did not start: {' '.join(errors.read_text(errors='replace').split()[-40:])}")
    return min(running)


def _start(target: tuple[str, str], errors: Path) -> None:
    reading, writing = os.pipe()
    command = ["setsid", "--fork", *_APART, PROGRAM, *_OPTIONS, f"--ready-fd={writing}", *target]
    errors.unlink(missing_ok=True)
    with os.fdopen(reading, "rb") as ready, errors.open("ab") as output:  # Appending, so that it can be rotated.
        with os.fdopen(writing, "wb"):
            subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[writing],
                cwd="/",
                env={"PATH": processes.search_path()},
                check=False,
            )
        ready.read(1)


async def supervise(host: HostNetwork, errors: Path, tasks: Tasks) -> None:
    """Start slirp4netns again whenever it ends."""
    while True:
        try:
            pid = await host.in_thread(partial(ensure_running, host.holder, errors))
        except OSError as error:
            log.error("pods cannot reach the outside: %s", error)
            await tasks.sleep(_RETRY_SECONDS)
            continue
        with tasks.idle():
            await processes.exit_of(pid)
        log.warning("%s has stopped, and is being started again", PROGRAM)
