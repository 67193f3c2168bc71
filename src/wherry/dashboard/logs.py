"""Reads a container's log for the page: its end, or the lines that have some text."""

from collections import deque
from collections.abc import AsyncIterator
from typing import NamedTuple

from wherry.clock import checkpoint
from wherry.explain.text import printable

_LONGEST_LINE = 4096  # Bytes. The page shows no more of one line, and a saved log has it whole.


class Excerpt(NamedTuple):
    lines: list[str]
    has_earlier: bool


async def last_lines(chunks: AsyncIterator[bytes], count: int, wanted: str) -> Excerpt:
    """Return the last lines that hold `wanted`, in either case. It keeps no more than those in memory."""
    kept: deque[bytes] = deque(maxlen=count + 1)
    unfinished, wanted = b"", wanted.casefold()

    def keep(lines: list[bytes]) -> None:
        matching = (line for line in lines if not wanted or wanted in line.decode(errors="replace").casefold())
        kept.extend(line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "…".encode() for line in matching)

    async for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        unfinished = unfinished[: 2**20]
        keep(lines)
        await checkpoint()
    keep([unfinished] if unfinished else [])
    return Excerpt([printable(line.decode(errors="replace")) for line in kept][-count:], len(kept) > count)
