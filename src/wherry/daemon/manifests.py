"""Keeps the folder that the `manifests` setting names applied."""

import asyncio
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from wherry.api.errors import ApiError, bad_request
from wherry.api.types.meta import ObjectMeta
from wherry.backoff import back_off
from wherry.client import applying, manifests
from wherry.client.base import Client
from wherry.client.manifests import Manifest
from wherry.clock import checkpoint
from wherry.datadir import manifest_record
from wherry.datadir.directory import DataDirectory
from wherry.datadir.manifest_record import AppliedObject, ManifestRecord
from wherry.metrics import gauge
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
MANAGER = "wherry-manifests"
_PERIOD_SECONDS = 2
_SETTLING_SECONDS = 0.5  # An editor or a checkout saves in several steps.
_MOST_FILES, _LARGEST_FILE = 10_000, 32 * 2**20
_PROBLEMS = gauge("wherry_manifests_problems", "Files and objects of the manifests' folder that cannot be applied.")

_Stamp = tuple[int, ...]  # It changes when the file does.


@dataclass
class _File:
    stamp: _Stamp
    manifests: list[Manifest] = field(default_factory=list)
    problem: str = ""  # Why it cannot be read.
    applied: dict[int, AppliedObject] = field(default_factory=dict)  # By the manifest's index, as are the refusals.
    refusals: dict[int, str] = field(default_factory=dict)


class ManifestFolder:
    def __init__(self, folder: str, client: Client, directory: DataDirectory, tasks: Tasks, *, prunes: bool) -> None:
        self._folder, self._client, self._directory, self._tasks = Path(folder), client, directory, tasks
        self._prunes = prunes
        self._files: dict[Path, _File] = {}
        self._record = manifest_record.read(directory, folder) or ManifestRecord(folder)
        self._is_recorded = False

    async def keep_applied(self) -> None:
        """Apply each file at the start and when it changes, and try again what has failed, until cancelled."""
        seen: Mapping[Path, _Stamp] | str | None = None
        failures, retry_in = 0, 0.0
        while True:
            found = await self._look()
            if found != seen and seen is not None:
                await self._tasks.sleep(_SETTLING_SECONDS)
                if found != await self._look():
                    continue
            if found != seen or (self._record.problems and retry_in <= 0):
                failures = failures + 1 if found == seen else 1
                seen, retry_in = found, back_off(failures + 1, first=_PERIOD_SECONDS, longest=60)
                await self._sync(found)
            await self._tasks.sleep(_PERIOD_SECONDS)
            retry_in -= _PERIOD_SECONDS

    async def _look(self) -> Mapping[Path, _Stamp] | str:
        """Return the folder's files, or why they cannot be listed."""
        try:
            return await asyncio.to_thread(lambda: dict(_stamps(self._folder)))
        except OSError as error:
            return f"cannot read {error.filename}: {error.strerror}"

    async def _sync(self, found: Mapping[Path, _Stamp] | str) -> None:
        known = set(self._record.objects)
        if isinstance(found, str):
            await self._write_record(known, [found])
            return
        earlier = self._files
        self._files = {}
        for path, stamp in found.items():
            is_same = path in earlier and earlier[path].stamp == stamp and not earlier[path].problem
            self._files[path] = earlier[path] if is_same else await asyncio.to_thread(_read, path, stamp)
        await self._apply()

        files = self._files.values()
        problems = [each for file in files for each in (file.problem, *file.refusals.values()) if each]
        present = {each for file in files for each in file.applied.values()}
        left = known - present
        if not self._prunes:
            left = left if problems else set()
        elif left and not files:  # As when a disk is not mounted.
            problems.append(f"{self._folder} has no manifest, so nothing is pruned. Leave a file with only a comment")
        elif not problems:  # What a broken file was meant to hold is not known.
            problems = await self._prune(left)
        await self._write_record(present | left, problems)

    async def _apply(self) -> None:
        """Apply what is not yet, with namespaces and definitions first. Of two for one object, the first counts."""
        listed = [(file, *each) for file in self._files.values() for each in enumerate(file.manifests)]
        firsts: dict[tuple[str, ...], Manifest] = {}
        has_new_foundation = False
        for file, index, manifest in sorted(listed, key=lambda each: not applying.is_foundation(each[2])):
            if applying.is_foundation(manifest):
                has_new_foundation |= index not in file.applied
            elif has_new_foundation:  # A namespace gets its ServiceAccount, and a definition its resource.
                has_new_foundation = False
                await self._tasks.sleep(_SETTLING_SECONDS)
            first = firsts.setdefault(_identity(manifest), manifest)
            try:
                if first is not manifest:
                    file.applied.pop(index, None)
                    raise manifest.refusal(bad_request(f"this object is also in {first.origin}"))
                if index not in file.applied:
                    file.applied[index] = await self._apply_one(manifest)
                file.refusals.pop(index, None)
            except ApiError as error:
                file.refusals[index] = error.message

    async def _apply_one(self, manifest: Manifest) -> AppliedObject:
        if not manifest.content["metadata"].get("name"):
            raise manifest.refusal(bad_request("it needs a name, or each start would make it again"), "metadata")
        (obj,) = await applying.apply(self._client, [manifest], checkpoint)
        return AppliedObject(obj.api_version.rpartition("/")[0], obj.kind, *obj.key, obj.metadata.uid)

    async def _prune(self, left: set[AppliedObject]) -> list[str]:
        """Delete these objects, and take them out of the set. Returns what went wrong."""
        served = {(each.resource.group, each.resource.kind): each.resource for each in await self._client.discover()}
        problems = []
        for each in sorted(left):
            resource = served.get((each.group, each.kind))
            try:
                if resource and each.kind not in applying.FOUNDATIONS:  # Those would take others' objects with them.
                    metadata = ObjectMeta(name=each.name, namespace=each.namespace, uid=each.uid)
                    await self._client.delete(resource.type(metadata=metadata), propagation="Background", of=resource)
                    log.info("%s %s is pruned, as no manifest has it any more", each.kind, each.name)
                left.remove(each)
            except ApiError as error:
                problems.append(f"{each.kind} {each.name} cannot be pruned: {error}")
        return problems

    async def _write_record(self, objects: set[AppliedObject], problems: list[str]) -> None:
        record = ManifestRecord(self._record.folder, len(self._files), tuple(sorted(objects)), tuple(problems))
        for problem in problems:
            if problem not in self._record.problems or not self._is_recorded:
                log.warning("a manifest is not applied: %s", problem)
        self._tasks.metrics.set(_PROBLEMS, len(problems))
        is_due, self._record = record != self._record or not self._is_recorded, record
        if is_due:
            try:
                await asyncio.to_thread(manifest_record.write, self._directory, record)
                self._is_recorded = True
            except OSError as error:
                log.warning("what was applied of the manifests cannot be recorded: %s", error)


def _identity(manifest: Manifest) -> tuple[str, ...]:
    content, metadata = manifest.content, manifest.content["metadata"]
    group = content["apiVersion"].rpartition("/")[0]
    return (
        group,
        content["kind"],
        str(metadata.get("namespace") or "default"),
        str(metadata.get("name") or id(manifest)),
    )


def _raise(error: OSError) -> NoReturn:
    raise error


def _stamps(folder: Path) -> Iterator[tuple[Path, _Stamp]]:
    """Yield the manifests' files in and beneath a folder, in the order of their names. Hidden ones are left out."""
    count = 0
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        count += len(names) + len(folders)
        if count > _MOST_FILES:
            raise OSError(0, f"it has over {_MOST_FILES} files", str(folder))
        for path in filter(manifests.is_manifest_file, (Path(parent, name) for name in sorted(names))):
            stamp: _Stamp = ()  # Of a link that leads nowhere.
            with suppress(OSError):
                status = path.stat()
                stamp = status.st_size, status.st_mtime_ns, status.st_ino
            yield path, stamp


def _read(path: Path, stamp: _Stamp) -> _File:
    if stamp and not stamp[0]:  # A command whose output was meant to fill it has failed.
        return _File(stamp, problem=f"{path} is empty. Remove it, or leave a comment in it")
    if stamp and stamp[0] > _LARGEST_FILE:
        return _File(stamp, problem=f"{path} is larger than {_LARGEST_FILE // 2**20} MiB. Split it")
    try:
        return _File(stamp, manifests.load_file(path))
    except ApiError as error:
        return _File(stamp, problem=error.message)
