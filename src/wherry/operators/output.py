"""Keeps the end of what an operator prints."""

_KEPT_BYTES, _LAST_LINES, _LONGEST_LINE = 2**20, 30, 1000


class Output:
    def __init__(self) -> None:
        self._kept = bytearray()
        self.size = 0  # Of all that there has been.

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._kept += data
        del self._kept[:-_KEPT_BYTES]

    def text(self) -> str:
        return bytes(self._kept).decode(errors="replace")

    def summary(self) -> str:
        """Return a sentence about the last lines, with those lines."""
        lines = self.text().splitlines()[-_LAST_LINES:]
        shown = "".join(f"\n  {line[:_LONGEST_LINE]}" for line in lines)
        return f"Its last output:{shown}" if lines else "It has printed nothing."
