"""What a server has applied from its folder of manifests, and what it could not."""

from contextlib import suppress

import msgspec

from wherry.datadir.directory import DataDirectory
from wherry.files import write_private


class AppliedObject(msgspec.Struct, frozen=True, order=True):
    group: str
    kind: str
    namespace: str
    name: str
    uid: str


class ManifestRecord(msgspec.Struct, frozen=True):
    folder: str
    files: int = 0
    objects: tuple[AppliedObject, ...] = ()  # With those that have left the files, and are yet to be pruned.
    problems: tuple[str, ...] = ()  # Each names its file and line.


def read(directory: DataDirectory, folder: str) -> ManifestRecord | None:
    """Return the record of this folder. That of another must not decide what is pruned."""
    with suppress(OSError, msgspec.DecodeError):
        record = msgspec.json.decode(directory.manifest_record.read_bytes(), type=ManifestRecord)
        if record.folder == folder:
            return record
    return None


def write(directory: DataDirectory, record: ManifestRecord) -> None:
    write_private(directory.manifest_record, msgspec.json.encode(record))
