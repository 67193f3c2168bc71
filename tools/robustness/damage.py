"""Flips single bits in a killed server's database and its log, or cuts them short, and checks what wherry makes of it.

    python -m tools.robustness.damage [--count 1000] [--seed N]

Each trial must end in one of two ways. The start succeeds with every acknowledged write, or it is refused and
`wherry repair` then accounts for each object that differs. Neither may give out a resource version again.
"""

import argparse
import asyncio
import io
import random
import shutil
import sqlite3
import subprocess
import tempfile
from collections import Counter
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

from tools.robustness.rig import started
from tools.robustness.servers import Server, until
from wherry.cli import main as wherry
from wherry.store.journals import JournalError, Record, StorageKey
from wherry.store.journals.sqlite import database
from wherry.store.journals.sqlite.journal import SqliteJournal

MAPS = "/api/v1/namespaces/default/configmaps"
_PAGE_BYTES = 4096
_PROBE = StorageKey("configmaps", "default", "probe")


def killed_server(directory: Path, popen: Any = subprocess.Popen) -> None:
    """Leave a data directory with objects in the database's own file, and later writes only in its log."""
    with started(server := Server(directory, popen=popen)):
        for number in range(30):
            server.api("POST", MAPS, {"metadata": {"name": f"old-{number}"}, "data": {"text": "x" * 300 * number}})
        until(lambda: not (directory / "state.db-wal").stat().st_size)
        with closing(sqlite3.connect(f"file:{directory}/state.db?mode=ro", uri=True)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM head").fetchall()  # While this reads, the log cannot be emptied.
            for number in range(10):
                server.api("POST", MAPS, {"metadata": {"name": f"new-{number}"}})
                server.api("PUT", f"{MAPS}/old-{number}", {"metadata": {"name": f"old-{number}"}})
                server.api("DELETE", f"{MAPS}/old-{number + 10}")
            server.stop()


def damage(directory: Path, rng: random.Random) -> str:
    path = directory / rng.choice(["state.db", "state.db", "state.db-wal"])
    content = bytearray(path.read_bytes())
    page = rng.randrange(0, len(content), _PAGE_BYTES)
    # Most bytes are values. Headers, the schema and the starts of pages are few, and matter most.
    places = rng.choice([range(len(content)), range(100), range(_PAGE_BYTES), range(page, page + 24)])
    at = min(rng.choice(places), len(content) - 1)
    if rng.random() < 0.2:
        path.write_bytes(content[:at])
        return f"{path.name} cut at {at}"
    bit = rng.randrange(8)
    content[at] ^= 1 << bit
    path.write_bytes(content)
    return f"{path.name} with bit {bit} of byte {at} flipped"


async def _start_and_write(path: Path) -> tuple[list[Record], int]:
    journal = SqliteJournal(path)
    try:
        _, records = await journal.open(lambda _: None)
        return records, await journal.commit(_PROBE, 0, b"{}")
    finally:
        await journal.close()


def check(directory: Path, last_revision: int, expected: list[Record]) -> str:
    """Return how the trial ended. Raises AssertionError if it ended in any other way."""
    path, outcome = directory / "state.db", "harmless"
    try:
        records, revision = asyncio.run(_start_and_write(path))
        assert records == expected, "the start gave other objects"
    except JournalError as refusal:
        assert "`wherry backup restore FILE`" in str(refusal), refusal  # noqa: PT017
        assert "`wherry repair`" in str(refusal), refusal  # noqa: PT017
        with redirect_stdout(io.StringIO()) as output:
            assert wherry(["repair", "--yes", "--data-dir", str(directory)]) == 0
        records, revision = asyncio.run(_start_and_write(path))
        outcome = _check_report(output.getvalue(), records, expected)
    assert revision > last_revision, "a resource version was used again"
    assert database.read(path)[1][:-1] == records, "the next start gave other objects"
    return outcome


def _check_report(report: str, records: list[Record], expected: list[Record]) -> str:
    differing = {str(record.address) for record in set(records) ^ set(expected)}
    unlisted = differing - {line.strip() for line in report.splitlines()}
    if not unlisted:
        return "refused, and each loss named" if differing else "refused, and nothing lost"
    assert "more objects are gone" in report or "More may be gone" in report, f"{unlisted} went unsaid"
    return "refused, and some losses only counted or admitted"


def trials(original: Path, count: int, seed: int) -> Counter[str]:
    last_revision, expected = database.read(original / "state.db")
    outcomes: Counter[str] = Counter()
    for number in range(count):
        with tempfile.TemporaryDirectory() as folder:
            directory = shutil.copytree(original, Path(folder, "data"), ignore=shutil.ignore_patterns("stop"))
            what = damage(directory, random.Random(f"{seed}/{number}"))
            try:
                outcomes[check(directory, last_revision, expected)] += 1
            except Exception as error:
                error.add_note(f"in trial {number} of seed {seed}: {what}")
                raise
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        killed_server(Path(folder, "data"))
        for outcome, count in trials(Path(folder, "data"), options.count, options.seed).most_common():
            print(f"{count:6}  {outcome}")


if __name__ == "__main__":
    main()
