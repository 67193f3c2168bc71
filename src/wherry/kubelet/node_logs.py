"""Answers a query for the log of one of the machine's services, as upstream's `NodeLogQuery` does."""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wherry.api.errors import ApiError, bad_request
from wherry.api.values import Time
from wherry.host.processes import find_program, run

FOLDER = Path("/var/log")
_MOST_SERVICES = 4
_MOST_LINES = 100_000
_MOST_BYTES = 2**25  # Of the end of a file.
_FILTERS = ("sinceTime", "untilTime", "tailLines", "pattern", "boot")


def _journal_flags(query: Mapping[str, str]) -> Iterator[str]:
    try:
        for name in ("since", "until"):
            if text := query.get(f"{name}Time"):
                yield f"--{name}=@{int(Time.parse(text).timestamp())}"
        lines, boot = int(query.get("tailLines") or _MOST_LINES), int(query.get("boot") or 0)
    except ValueError as error:
        raise bad_request(f"sinceTime and untilTime are times, and tailLines and boot are numbers: {error}") from None
    if not 0 <= lines <= _MOST_LINES or boot > 0:
        raise bad_request(f"tailLines must be from 0 to {_MOST_LINES}, and boot 0 or less")
    yield f"--lines={lines}"
    if query.get("boot"):
        yield f"--boot={boot}"
    if pattern := query.get("pattern"):
        yield f"--grep={pattern}"


async def _journal(service: str, flags: Sequence[str]) -> bytes | None:
    """Return what the journal has of a service, or None if it does not know that."""
    if not find_program("journalctl"):
        return None
    units = (await run("journalctl", "--field=_SYSTEMD_UNIT")).output.decode(errors="replace").split()
    if service not in units and f"{service}.service" not in units:
        return None
    outcome = await run("journalctl", "--utc", "--no-pager", "--output=short-precise", f"--unit={service}", *flags)
    if outcome.code and outcome.errors:
        raise bad_request(outcome.errors)
    return outcome.output


def _file(folder: Path, names: Sequence[str]) -> bytes:
    for name in names:
        path = Path(os.path.realpath(folder / name.lstrip("/")))
        if path.is_relative_to(folder.resolve()) and path.is_file():
            with path.open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _MOST_BYTES, 0))
                return file.read(_MOST_BYTES)
    raise ApiError(404, f"neither the journal nor {folder} has a log named {names[0]}")


async def logs_for(names: Sequence[str], query: Mapping[str, str], folder: Path = FOLDER) -> bytes:
    """Return the logs of these services or files, filtered as `query` says. Raises ApiError."""
    if not 0 < len(names) <= _MOST_SERVICES or not all(re.fullmatch(r"[-\w.:@/]{1,255}", name) for name in names):
        raise bad_request(f"give from 1 to {_MOST_SERVICES} of query=SERVICE or query=/FILE")
    flags = list(_journal_flags(query))
    if "\0" in query.get("pattern", ""):
        raise bad_request("the pattern must be text")
    logs = []
    try:
        for name in names:
            found = None if "/" in name else await _journal(name, flags)
            if found is None:
                if any(map(query.get, _FILTERS)):
                    raise bad_request(f"the journal does not have {name}, and a file cannot be filtered")
                found = await asyncio.to_thread(_file, folder, (name, f"{name}.log", f"{name}/{name}.log"))
            logs.append(found)
    except OSError as error:
        raise ApiError(500, f"cannot read the log: {error}") from None
    return b"".join(logs)
