"""Runs a scenario once under a plan, and gives a recording however that ends."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wherry.plans.player import Player
from wherry.plans.recording import Error, Recording

Play = Callable[[Player], object]  # Runs the scenario on a new cluster that follows the player.
_PACKAGE = Path(__file__).parent.parent


def record(play: Play, player: Player) -> Recording:
    try:
        with _quiet():
            play(player)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # noqa: BLE001  # Those of `pytest.fail` are no Exceptions.
        player.recording.error = _summary(error)
    return player.recording


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep the errors that faults are meant to cause out of the log."""
    logger = logging.getLogger("wherry")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _summary(error: BaseException) -> Error:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_the_users(Path(frame.filename))] or frames
    place = f"{Path(own[-1].filename).name}:{own[-1].lineno}"
    message = str(error) or own[-1].line
    return Error(place, f"{type(error).__name__}: {message}")


def _is_the_users(path: Path) -> bool:
    is_library = path.is_relative_to(Path(logging.__file__).parent.parent) or "site-packages" in path.parts
    return not is_library and not path.is_relative_to(_PACKAGE)
