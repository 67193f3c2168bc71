"""Finds a node's logs, and ships them one batch at a time. What cannot be shipped yet waits in its own file."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from wherry.host.inotify import watching
from wherry.kubelet.layout import Layout
from wherry.kubelet.shipping.records import LogRecord, records_in
from wherry.kubelet.shipping.sinks import Sink
from wherry.kubelet.shipping.tails import LogSource, Tails
from wherry.tasks import Signal, Tasks

log = logging.getLogger(__name__)
_GATHERING_SECONDS = 0.25  # Lines that come close together share a batch.
_LONGEST_PAUSE_SECONDS = 30
_CONTAINER_LOG = re.compile(r"(\d+)\.log(?:\.(\d+))?")


class Shipper:
    """Ships logs until its tasks stop.

    A line is shipped at least once: twice, if the node stops just after it was sent.
    """

    def __init__(self, tasks: Tasks, sink: Sink, node_name: str, layout: Layout, own_log: Path | None) -> None:
        self._tasks = tasks
        self._sink = sink
        self._node_name = node_name
        self._layout = layout
        self._plain = {"runtime": layout.containerd / "containerd.log"} | ({"node": own_log} if own_log else {})
        self._changed = Signal(tasks)
        self._has_warned = False
        tasks.spawn(self._run(), "log shipper")

    async def _run(self) -> None:
        tails = Tails(self._layout.directory / "shipped.json")
        with closing(tails), watching(self._layout.logs, self._changed.set) as watch:
            while True:
                try:
                    if records := await asyncio.to_thread(self._gather, tails, watch):
                        await self._deliver(records)
                        await asyncio.to_thread(tails.remember)
                        self._has_warned = False
                        continue
                except OSError as error:
                    self._warn_once(error)
                await self._changed.wait()
                await self._tasks.sleep(_GATHERING_SECONDS)

    def _gather(self, tails: Tails, watch: Callable[[Path], None]) -> list[LogRecord]:
        tails.follow(self._files(watch))
        now = self._tasks.clock.now()
        return [record for source, block in tails.read() for record in records_in(block, source.labels, now)]

    async def _deliver(self, records: Sequence[LogRecord]) -> None:
        pause = _GATHERING_SECONDS
        while True:
            try:
                return await self._sink(records)
            except OSError as error:
                self._warn_once(error)
            await self._tasks.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _warn_once(self, error: OSError) -> None:
        """Warn only once, since the warning is itself a line to ship."""
        if not self._has_warned:
            self._has_warned = True
            log.warning("logs cannot be shipped for now, and will be tried again: %s", error)

    def _files(self, watch: Callable[[Path], None]) -> Iterator[tuple[Path, LogSource]]:
        """Yield the files of each log, the oldest first."""

        def entries(folder: Path) -> list[Path]:
            with suppress(FileNotFoundError, NotADirectoryError):
                watch(folder)  # First, so that nothing can appear unnoticed.
                return list(folder.iterdir())
            return []

        for name, live in self._plain.items():
            present = entries(live.parent)
            source = LogSource(live, {"source": name, "node": self._node_name})
            yield from ((file, source) for file in (Path(f"{live}.1"), live) if file in present)
        for pod in entries(self._layout.logs):
            labels = dict(zip(("namespace", "pod", "uid"), pod.name.split("_"), strict=False))
            for folder in entries(pod):
                source = LogSource(
                    folder, {"source": "container", "node": self._node_name, **labels, "container": folder.name}
                )
                matches = filter(None, (_CONTAINER_LOG.fullmatch(file.name) for file in entries(folder)))
                for match in sorted(matches, key=lambda match: (int(match[1]), float(match[2] or "inf"))):
                    yield folder / match[0], source
