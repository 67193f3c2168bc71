"""Sets of completion indexes, written as in `1,3-5`."""

import re

_INTERVAL = re.compile(r"(\+?[0-9]{1,10})(?:-(\+?[0-9]{1,10}))?")


def parse(text: str, completions: int) -> list[range]:
    """Parse a set of indexes into ranges. Raises ValueError."""
    intervals: list[range] = []
    for part in text.split(",") if text else ():
        if not (ends := _INTERVAL.fullmatch(part)):
            raise ValueError(f"{part[:40]!r} is neither an index nor a range such as 3-5")
        interval = range(int(ends[1]), int(ends[2] or ends[1]) + 1)
        if (ends[2] and len(interval) < 2) or (intervals and interval.start < intervals[-1].stop):
            raise ValueError(f"indexes must rise, which {part!r} does not")
        if interval.stop > completions:
            raise ValueError(f"indexes must be below the {completions} completions, which {part!r} is not")
        intervals.append(interval)
    return intervals
