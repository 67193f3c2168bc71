"""`LifeCycle`: how the containers of an image start and end."""

import math
import re

from wherry.frozen import Frozen

_LONGEST_SECONDS = 10**9


class LifeCycle(Frozen, kw_only=True):
    pull_error: str | None = None
    platforms: tuple[str, ...] = ()  # With none, it is for all.
    starts_in: float = 0
    stops_in: float = 0
    exits: int | None = None
    runs_for: float | None = None

    def __post_init__(self) -> None:
        if self.pull_error is not None and not (isinstance(self.pull_error, str) and self.pull_error):
            raise ValueError(f'pull_error is the text of the error, such as "not found", not {self.pull_error!r}')
        if not all(isinstance(each, str) and re.fullmatch(r"\w+/\w+", each) for each in self.platforms):
            raise ValueError(f'platforms is a list such as ["linux/amd64", "linux/arm64"], not {self.platforms!r}')
        spans = {"starts_in": self.starts_in, "stops_in": self.stops_in, "runs_for": self.runs_for or 0}
        for name, seconds in spans.items():
            if not isinstance(seconds, int | float) or math.isnan(seconds) or not 0 <= seconds <= _LONGEST_SECONDS:
                raise ValueError(f"{name} must be a number of seconds from 0 to {_LONGEST_SECONDS:,}, not {seconds!r}")
        if self.exits is not None and (type(self.exits) is not int or not 0 <= self.exits <= 255):
            raise ValueError(f"exits must be an exit code from 0 to 255, not {self.exits!r}")

    def pull_error_on(self, platform: str) -> str | None:
        is_for_others = self.platforms and platform not in self.platforms
        return self.pull_error or (f"no match for platform {platform} in manifest" if is_for_others else None)
