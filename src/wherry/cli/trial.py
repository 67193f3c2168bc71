"""Runs one pod on a throwaway cluster, which is the only sure way to tell that pods can run.

Run as a program, it takes an empty folder, and prints why the pod did not run, if it did not.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from wherry.api.types.core import Event, Pod
from wherry.client.informer import Informer
from wherry.client.remote import RemoteClient
from wherry.clock import RealClock
from wherry.host.processes import search_path
from wherry.kubelet.images.references import SANDBOX_IMAGE
from wherry.pki.kubeconfig import Kubeconfig
from wherry.system import system
from wherry.tasks import Signal, Tasks

_NAME = "trial"
_PATIENCE_SECONDS = 120
_CONTAINER = {"name": _NAME, "image": SANDBOX_IMAGE, "command": ["/sleep", "0"]}
_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": _NAME},
    "spec": {"nodeName": _NAME, "restartPolicy": "Never", "containers": [_CONTAINER]},
}
# Root's cluster gets namespaces that end with it. A user's makes its own.
_APART = ("unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c")
_PREPARE = 'PATH=$0; mount -t tmpfs tmpfs /run && ip link set lo up && "$@"'


def failure(parent: Path) -> str:
    """Return why a pod cannot run with its data in this folder, or nothing if it can. Raises OSError."""
    with tempfile.TemporaryDirectory(prefix=".wherry-trial-", dir=parent, ignore_cleanup_errors=True) as folder:
        entry = [*_APART, _PREPARE, search_path()] if system.is_root() else []
        result = _run(*entry, sys.executable, "-P", "-m", __name__, folder)
    return result.stdout.strip() or (_last_line(result) if result.returncode else "")


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def _last_line(result: subprocess.CompletedProcess[str]) -> str:
    lines = result.stderr.strip().splitlines() or [f"it ended with the status {result.returncode}"]
    return lines[-1].removeprefix("wherry: ")


async def _outcome(client: RemoteClient, tasks: Tasks) -> str:
    pods = Informer(client, tasks, Pod)
    events = Informer(client, tasks, Event)
    changed = Signal(tasks)
    pods.on_change(lambda *_: changed.set())
    events.on_change(lambda *_: changed.set())
    while True:
        for pod in pods:
            if pod.status.phase == "Succeeded":
                return ""
            if pod.status.phase == "Failed":
                ends = (each.state.terminated for each in pod.status.container_statuses if each.state)
                said = (end.message or f"its container ended with {end.exit_code}" for end in ends if end)
                return pod.status.message or next(said, "it failed")
        for event in events:
            if event.involved_object.kind == "Pod" and event.reason.startswith("Failed"):
                return event.message
        await changed.wait()


async def _watch_pod(kubeconfig: Path) -> str:
    tasks = Tasks(RealClock())
    client = RemoteClient.of(Kubeconfig.read(kubeconfig), tasks)
    try:
        return await asyncio.wait_for(_outcome(client, tasks), _PATIENCE_SECONDS)
    except TimeoutError:
        return f"it did not run within {_PATIENCE_SECONDS} seconds"
    finally:
        await tasks.stop()
        await client.close()


def _try_pod(folder: Path) -> str:
    wherry = (sys.executable, "-P", "-m", "wherry", "--data-dir", folder / "data")
    manifest = folder / "pod.json"
    manifest.write_text(json.dumps(_POD))
    flags = ("--runtime=containerd", "--port=0", f"--node-name={_NAME}", "--bare", "--detach")
    try:
        started = _run(*wherry, "up", *flags, "--apply", manifest)
        return _last_line(started) if started.returncode else asyncio.run(_watch_pod(folder / "data/kubeconfig"))
    finally:
        _run(*wherry, "reset", "--yes", "--now", "--volumes")


if __name__ == "__main__":
    print(" ".join(_try_pod(Path(sys.argv[1])).split()))
