"""Answers a scrape: the metrics that every component has, and the reply that carries a page of them."""

import asyncio
import os
import platform
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from aiohttp import web

from wherry.api.level import ApiLevel
from wherry.clock import checkpoint
from wherry.metrics import Values, counter, gauge

_MEDIA = "text/plain; version=0.0.4; charset=utf-8"
_LINES_A_TURN = 500

_BUILD = gauge("kubernetes_build_info", "The version.", "git_version", "go_version", "major", "minor")
_CPU = counter("process_cpu_seconds_total", "CPU time of the process.")
_TASKS = gauge("go_goroutines", "Tasks on the event loop, which are to wherry what goroutines are to upstream.")
_RESIDENT = gauge("process_resident_memory_bytes", "Memory of the process that is in RAM.")
_VIRTUAL = gauge("process_virtual_memory_bytes", "Address space of the process.")
_START = gauge("process_start_time_seconds", "When the process started.")
_FILES = gauge("process_open_fds", "Open file descriptors.")
_MOST_FILES = gauge("process_max_fds", "The limit on open file descriptors.")
HEALTH = gauge("kubernetes_healthcheck", "Whether a health check passes.", "name", "type")
_HEALTH_CHECKS = counter("kubernetes_healthchecks_total", "Results of health checks.", "name", "status", "type")


def process_lines(level: ApiLevel) -> Iterator[str]:
    """Yield the metrics of this process. Components that share it all show the same."""
    yield _BUILD.line(1, level.git_version, f"python{platform.python_version()}", "1", str(level.minor))
    yield _CPU.line(round(sum(os.times()[:2]), 3))
    yield _TASKS.line(len(asyncio.all_tasks()))
    if sys.platform == "linux":
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        booted = int(Path("/proc/stat").read_text().partition("btime ")[2].split()[0])
        yield _START.line(booted + int(fields[19]) / os.sysconf("SC_CLK_TCK"))
        yield _VIRTUAL.line(int(fields[20]))
        yield _RESIDENT.line(int(fields[21]) * os.sysconf("SC_PAGE_SIZE"))
        yield _FILES.line(len(os.listdir("/proc/self/fd")))  # noqa: PTH208
        yield _MOST_FILES.line(os.sysconf("SC_OPEN_MAX"))


class HealthResults:
    """The results of a component's health checks, for `/metrics/slis`."""

    def __init__(self) -> None:
        self._latest: dict[Values, float] = {}
        self._totals: Counter[Values] = Counter()

    def note(self, page: str, passed: Mapping[str, bool]) -> None:
        for name, has_passed in passed.items():
            self._latest[name, page] = int(has_passed)
            self._totals[name, "success" if has_passed else "error", page] += 1

    def lines(self) -> Iterator[str]:
        yield from HEALTH.lines(self._latest)
        yield from _HEALTH_CHECKS.lines(self._totals)


async def send_page(request: web.BaseRequest, lines: Iterable[str]) -> web.StreamResponse:
    """Send a page a part at a time, so that neither its size nor a slow reader holds up other work."""
    response = web.StreamResponse(headers={"Content-Type": _MEDIA})
    gzip = zlib.compressobj(1, wbits=31) if "gzip" in request.headers.get("Accept-Encoding", "") else None
    if gzip:
        response.headers.update({"Content-Encoding": "gzip", "Vary": "Accept-Encoding"})
    await response.prepare(request)
    remaining = iter(lines if request.method != "HEAD" else ())
    while part := list(islice(remaining, _LINES_A_TURN)):
        data = "".join(part).encode(errors="replace")
        await response.write(gzip.compress(data) if gzip else data)
        await checkpoint()
    await response.write_eof(gzip.flush() if gzip and request.method != "HEAD" else b"")
    return response
