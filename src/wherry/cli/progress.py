"""A progress bar for the commands that move many bytes. It shows only on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm


class ProgressBar:
    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None

    def begin(self, step: str, total_bytes: int | None) -> None:
        self.end()
        self._bar = tqdm(desc=step, total=total_bytes, unit="B", unit_scale=True, disable=None)

    def advance(self, count: int) -> None:
        if self._bar is not None and count:
            self._bar.update(count)

    def end(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None


@contextmanager
def progress_bar() -> Iterator[ProgressBar]:
    bar = ProgressBar()
    try:
        yield bar
    finally:
        bar.end()
