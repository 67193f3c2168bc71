"""Starts the process of a node in its namespaces, and keeps it going."""

import asyncio
import json
import logging
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec

from wherry.backoff import back_off
from wherry.config.settings import Settings
from wherry.datadir.nodes import LocalNodeSpec
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.localnodes.namespaces import NodeNamespaces
from wherry.pki.authority import Credential
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Signal, Tasks

log = logging.getLogger(__name__)
_GRACE_SECONDS = 1
_LONGEST_RECORD = 2**24


class NodeCredentials(msgspec.Struct, frozen=True):
    kubelet: Kubeconfig
    network: Kubeconfig
    serving: Credential


class NodeProcessSpec(msgspec.Struct, frozen=True):
    settings: Settings
    node: LocalNodeSpec
    credentials: NodeCredentials | None = None  # Without them, the node is to be torn down.
    working_directory: str = "/"
    is_graceful: bool = True  # Whether a teardown gives pods their hooks and grace periods.


async def _pass_on(records: asyncio.StreamReader, node: str) -> None:
    async for line in records:
        try:
            level, name, message = json.loads(line)
        except (ValueError, TypeError):
            level, name, message = logging.ERROR, __name__, line.decode(errors="replace").rstrip()
        logging.getLogger(name).log(level, "%s: %s", node, message)


@asynccontextmanager
async def spawn(spec: NodeProcessSpec) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run a node's process for the length of the block, which begins once it has started. Raises RuntimeFailure."""
    pipe, name = asyncio.subprocess.PIPE, spec.node.name
    command = [
        *NodeNamespaces(spec.node.directory).entry(),
        sys.executable,
        "-P",
        "-m",
        "wherry.localnodes.main",
    ]
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True, limit=_LONGEST_RECORD
    )
    assert process.stdin
    assert process.stdout
    assert process.stderr
    passing = asyncio.create_task(_pass_on(process.stderr, name))
    try:
        process.stdin.write(msgspec.json.encode(spec) + b"\n")
        if (news := await process.stdout.readline()) != b"\n":
            raise RuntimeFailure(news.decode().strip() or f"the process of node {name} failed. See the log")
        yield process
    finally:
        process.stdin.close()
        try:
            await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
        except TimeoutError:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        await asyncio.wait([passing], timeout=_GRACE_SECONDS)
        passing.cancel()


class NodeSupervisor:
    """Starts a node's process again whenever it ends. Its containers go on meanwhile."""

    def __init__(self, tasks: Tasks, new_spec: Callable[[], NodeProcessSpec]) -> None:
        self._tasks, self._new_spec = tasks, new_spec
        self._process: asyncio.subprocess.Process | None = None
        self._failure: RuntimeFailure | None = None
        self._news, self._is_dismissed = Signal(tasks), False
        tasks.spawn(self._supervise(), "supervisor of a node's process")

    async def started(self) -> None:
        await self._news.until(lambda: self._process or self._failure)
        if self._failure:
            raise self._failure

    def restart(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def shut_down(self) -> None:
        """Stop the node's pods, and then its process, for good."""
        self._is_dismissed = True
        if self._process and self._process.returncode is None:
            self._process.send_signal(signal.SIGPWR)
            await self._process.wait()

    async def _supervise(self) -> None:
        failures = 0
        while not self._is_dismissed:
            spec = self._new_spec()
            try:
                async with spawn(spec) as self._process:
                    self._news.set()
                    failures = 0
                    with self._tasks.idle():
                        await self._process.wait()
                log.warning("the process of node %s has stopped", spec.node.name)
            except RuntimeFailure as failure:
                if not self._process:
                    self._failure = failure
                    self._news.set()
                    return
                log.error("%s", failure)
            failures += 1
            await self._tasks.sleep(back_off(failures, first=1, longest=30))
