"""Chooses the text that a container leaves in its status."""

from collections.abc import Callable, Iterable

LONGEST_MESSAGE = 4096
_LONGEST_LOG_MESSAGE, _MOST_LOG_LINES = 2048, 80


def termination_message(
    written: bytes, exit_code: int, policy: str, last_lines: Callable[[int], Iterable[bytes]]
) -> str:
    """Return the end of what the container has written to its file for this or, if its policy says so, of its log."""
    text = written[-LONGEST_MESSAGE:]
    if not text and exit_code and policy == "FallbackToLogsOnError":
        text = b"".join(last_lines(_MOST_LOG_LINES))[-_LONGEST_LOG_MESSAGE:]
    return text.decode(errors="replace")
