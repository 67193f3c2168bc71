"""How a backup or a restore tells of its progress."""

from typing import Protocol


class Progress(Protocol):
    def begin(self, step: str, total_bytes: int | None) -> None: ...

    def advance(self, count: int) -> None:
        """Tell of so many more bytes, which may be none. It may raise, to end the work."""


class Silent:
    def begin(self, step: str, total_bytes: int | None) -> None:
        pass

    def advance(self, count: int) -> None:
        pass
