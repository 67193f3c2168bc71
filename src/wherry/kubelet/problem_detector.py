"""Turns patterns in the kernel's and the runtime's logs into events and conditions, as node-problem-detector does."""

import asyncio
import logging
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from wherry.api.types.core import Node, NodeCondition
from wherry.api.types.meta import ObjectMeta
from wherry.host.inotify import watching
from wherry.kubelet.container.runtime import RuntimeHelper
from wherry.tasks import Signal, Tasks

log = logging.getLogger(__name__)


class ProblemRule(NamedTuple):
    reason: str
    pattern: str
    condition: str = ""  # Set for a problem that does not pass by itself.


KERNEL_RULES = (
    ProblemRule("OOMKilling", r"Killed process \d+ "),
    ProblemRule("KernelDeadlock", r"task (containerd|runc)\S* blocked for more than \d+ seconds", "KernelDeadlock"),
    ProblemRule("TaskHung", r"task .+ blocked for more than \d+ seconds"),
    ProblemRule("UnregisterNetDevice", r"unregister_netdevice: waiting for \S+ to become free"),
    ProblemRule("KernelOops", r"BUG: (unable to handle|kernel NULL pointer)|divide error: 0000"),
    ProblemRule("FilesystemIsReadOnly", r"Remounting filesystem read-only", "ReadonlyFilesystem"),
    ProblemRule("FilesystemError", r"EXT4-fs error|XFS .*Corruption"),
    ProblemRule("IOError", r"I/O error,? (on )?dev"),
    ProblemRule("HardwareError", r"\[Hardware Error\]"),
)
RUNTIME_RULES = (
    ProblemRule("RuntimeCrashed", r"^(panic|fatal error): "),
    ProblemRule("RuntimeOutOfSpace", r"no space left on device"),
    ProblemRule("RuntimeOutOfFiles", r"too many open files"),
)


def problem_in(line: str, rules: tuple[ProblemRule, ...]) -> ProblemRule | None:
    return next((rule for rule in rules if re.search(rule.pattern, line)), None)


class ProblemDetector:
    """Watches logs for problems. It reads only what is logged from now on."""

    def __init__(self, kubelet: RuntimeHelper, tasks: Tasks, node_name: str) -> None:
        self._kubelet = kubelet
        self._tasks = tasks
        # `kubectl describe node` looks for events whose subject has the node's name for its UID.
        self._node = Node(kind="Node", api_version="v1", metadata=ObjectMeta(name=node_name, uid=node_name))
        self.conditions: dict[str, NodeCondition] = {}

    def watch(self, file: Path, rules: tuple[ProblemRule, ...]) -> None:
        try:
            descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            log.info("problems in %s will not be noticed: %s", file, error.strerror)
            return
        os.lseek(descriptor, 0, os.SEEK_END)
        for rule in rules:
            if rule.condition:
                self.conditions[rule.condition] = NodeCondition(type=rule.condition, status="False", reason="NotSeen")
        task = self._tasks.spawn(self._follow(file, descriptor, rules), f"watch of {file}")
        task.add_done_callback(lambda _: os.close(descriptor))

    async def _follow(self, file: Path, descriptor: int, rules: tuple[ProblemRule, ...]) -> None:
        grown = Signal(self._tasks)
        loop = asyncio.get_running_loop()
        is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        with ExitStack() as stack:
            if is_file:
                stack.enter_context(watching(file, grown.set))
            else:
                loop.add_reader(descriptor, grown.set)
                stack.callback(loop.remove_reader, descriptor)
            while True:
                if is_file and os.fstat(descriptor).st_size < os.lseek(descriptor, 0, os.SEEK_CUR):  # It was rotated.
                    os.lseek(descriptor, 0, os.SEEK_SET)
                for line in _new_lines(descriptor):
                    if rule := problem_in(line, rules):
                        self._report(rule, re.sub(r"^\d+,\d+,\d+,[^;]*;", "", line))
                await grown.wait()

    def _report(self, rule: ProblemRule, line: str) -> None:
        self._kubelet.events.warn(self._node, rule.reason, line)
        if rule.condition:
            found = NodeCondition(type=rule.condition, status="True", reason=rule.reason, message=line[:1024])
            self.conditions[rule.condition] = found
            self._kubelet.machine_changed()


def _new_lines(descriptor: int) -> Iterator[str]:
    with suppress(BlockingIOError, BrokenPipeError):  # The second: the kernel has overwritten what we had not read.
        while data := os.read(descriptor, 2**16):
            yield from data.decode(errors="replace").splitlines()
