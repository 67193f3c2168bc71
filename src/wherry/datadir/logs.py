"""Rotates the logs that other programs write into a data directory, and hold open."""

import asyncio
import logging
import os
import shutil
from pathlib import Path

from wherry.datadir.directory import DataDirectory
from wherry.files import replacing
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
MOST_BYTES = 10 * 2**20
_PERIOD_SECONDS = 60


async def rotate_logs(directory: DataDirectory, tasks: Tasks) -> None:
    """Look at each log once a minute, until cancelled."""
    while True:
        of_nodes = (
            each for node in directory.node_folders() for each in (*node.glob("*.log"), *node.glob("containerd/*.log"))
        )
        for path in (*of_nodes, *directory.path.glob(f"{directory.log.name}.stderr")):
            try:
                if path.stat().st_size > MOST_BYTES:
                    await asyncio.to_thread(_rotate, path)
            except OSError as error:
                log.warning("%s cannot be rotated: %s", path, error)
        await tasks.sleep(_PERIOD_SECONDS)


def _rotate(path: Path) -> None:
    """Copy a log to NAME.1 and empty it, since its writer appends to it and cannot be told to open another."""
    try:
        with path.open("rb") as live, replacing(Path(f"{path}.1")) as copy:
            shutil.copyfileobj(live, copy)
            copy.flush()
            os.fsync(copy.fileno())  # Now, so that little is written between the last read and the emptying.
            shutil.copyfileobj(live, copy)
    finally:  # Also on a full disk, which this log may have filled.
        os.truncate(path, 0)
