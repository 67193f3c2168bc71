"""Records upstream's replies to the project's cases, so that tests can play them against wherry with no upstream."""

import argparse
import asyncio
import hashlib
import json
import lzma
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.parity import DATA, Failure
from tools.parity.cases import Case, Step, load
from tools.parity.player import Player
from tools.parity.run import why_unfit
from tools.parity.server import Reply, Server
from tools.parity.trees import Json, canonical, first_difference
from tools.reference import binaries, control_plane

COMMAND = "python -m tools.parity.golden"
CASE_FILES = sorted((DATA / "cases").glob("*.yaml"))
WITH_CONTROLLERS = "replies with controllers"
_RECORDINGS = DATA / "golden"
_CASES_AT_ONCE = 32
_REQUEST_SECONDS = 60
_UNTIL_SECONDS = {"replies": 15, WITH_CONTROLLERS: 60}


class Unmet(Failure):
    """A server did not do what a step itself requires."""


def recording_of(cases: Path, version: str) -> Path:
    return _RECORDINGS / version / f"{cases.stem}.json.xz"


def recorded(cases: Path, version: str) -> dict[str, Json]:
    """By case, the digest of its `steps`, and the `replies` of an API server alone.

    Those are None if the case cannot be played there. It may then have `replies with controllers`.
    """
    file = recording_of(cases, version)
    return json.loads(lzma.decompress(file.read_bytes())) if file.exists() else {}


def digest(case: Case) -> str:
    return hashlib.sha256(repr(case.steps).encode()).hexdigest()[:16]


def unrecorded(cases: list[Case], recording: dict[str, Json]) -> list[str]:
    """The names of the cases that are new, or have changed since they were recorded."""
    return [case.name for case in cases if recording.get(case.name, {}).get("steps") != digest(case)]


async def replies_of(server: Server, case: Case) -> list[tuple[str, Json]]:
    """Play a case on one server. Returns each step's title with all that is compared of its reply."""
    player, views = Player(server), []
    watches: list[tuple[str, Step, Reply]] = []

    def note(title: str, step: Step, reply: Reply) -> None:
        view = player.normaliser.view(step, reply)
        views.append((title, view))
        if problem := player.unmet(step, reply) or why_unfit(step, reply, view):
            raise Unmet(f"{title}: {problem}")

    try:
        if "$ns" in repr(case.steps):
            await player.create_namespace()
        for number, step in enumerate(case.steps, 1):
            title, reply = f"step {number}, {step.verb} {step.target}", await player.play(step)
            if reply.stream:
                watches.append((title, step, reply))
            else:
                note(title, step, reply)
        for title, step, reply in watches:
            await server.read_events(reply, step.body)
            note(title, step, reply)
    finally:
        for _, _, reply in watches:
            reply.stream.close()
    return views


async def difference(server: Server, case: Case, replies: list[Json]) -> str | None:
    """The first way in which the server departs from the recorded replies."""
    try:
        views = await replies_of(server, case)
    except Failure as failure:
        return str(failure)
    for (title, view), reply in zip(views, replies, strict=True):
        if problem := first_difference(reply, view):
            return f"{title}: {problem}"
    return None


async def _record(kubeconfig: Path, cases: list[Case], patience: float) -> list[list[Json] | Unmet]:
    server = Server("reference", kubeconfig, _REQUEST_SECONDS, patience)
    turns = asyncio.Semaphore(_CASES_AT_ONCE)

    async def record(case: Case) -> list[Json] | Unmet:
        async with turns:
            try:
                return [view for _, view in await replies_of(server, case)]
            except Unmet as unmet:
                return unmet
            except Failure as failure:
                raise Failure(f"{case.file.name}: {case.name}: {failure}") from None

    async with server.http:
        return await asyncio.gather(*map(record, cases))


def _record_files(files: list[Path], version: str, programs: Path | None) -> None:
    """Play each case on an API server alone and, if it cannot be played there, on one with controllers."""
    cases = load(files)[0]
    recordings: dict[Path, dict[str, Json]] = {file: {} for file in files}
    for case in cases:
        recordings[case.file][case.name] = {"steps": digest(case), "replies": None}
    left = [case for case in cases if case.since <= int(version.partition(".")[2])]
    for key, patience in _UNTIL_SECONDS.items():
        if not left:
            break
        with (
            TemporaryDirectory() as directory,
            control_plane(Path(directory), api_only=key == "replies", programs=programs) as kubeconfig,
        ):
            results = list(zip(left, asyncio.run(_record(kubeconfig, left, patience)), strict=True))
        left = [case for case, result in results if isinstance(result, Unmet)]
        for case, result in results:
            if not isinstance(result, Unmet):
                recordings[case.file][case.name][key] = result
            elif key == WITH_CONTROLLERS:
                print(f"not recorded, as this release answers otherwise: {case.file.name}: {case.name}: {result}")
    for file, recording in recordings.items():
        recording_of(file, version).write_bytes(lzma.compress(canonical(recording).encode()))


def main() -> None:
    parser = argparse.ArgumentParser(COMMAND, description=__doc__)
    parser.add_argument("--all", action="store_true", help="record the files whose cases have not changed too")
    parser.add_argument("--binaries", type=Path, metavar="FOLDER", help="record this release, not conda-forge's")
    options = parser.parse_args()
    said = subprocess.check_output([(options.binaries or binaries()) / "kube-apiserver", "--version"], text=True)
    version = ".".join(said.partition(" v")[2].split(".")[:2])
    folder = _RECORDINGS / version
    folder.mkdir(parents=True, exist_ok=True)
    for left_over in set(folder.iterdir()) - {recording_of(file, version) for file in CASE_FILES}:
        left_over.unlink()
    files = [file for file in CASE_FILES if options.all or unrecorded(load([file])[0], recorded(file, version))]
    try:
        _record_files(files, version, options.binaries)
    except Failure as failure:
        parser.exit(2, f"golden: {failure}\n")
    print(f"recorded {len(files)} of {len(CASE_FILES)} files in {folder}")


if __name__ == "__main__":
    main()
