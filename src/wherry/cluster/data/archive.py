"""A backup's file: a zip archive, whose checksums show any damage."""

import io
import zipfile
import zlib
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from wherry.api.version import WHERRY
from wherry.cluster.data.storage import Snapshot
from wherry.cluster.errors import SetupError
from wherry.pki.files import write_private

NOTICE = "It holds the objects, the private keys and the settings, so keep it secret. Volumes are not in it."
_PARTS = ("backup.json", "belongings.msgpack", "objects.msgpack")


class Label(msgspec.Struct, frozen=True):
    format: int  # Of the data directory that it was taken from.
    taken: datetime
    wherry: str = WHERRY


class Backup(NamedTuple):
    label: Label
    belongings: bytes
    snapshot: Snapshot


def write(path: Path, backup: Backup) -> None:
    """The file appears whole or not at all."""
    buffer = io.BytesIO()
    contents = msgspec.json.encode(backup.label), backup.belongings, msgspec.msgpack.encode(backup.snapshot)
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("README", f"A backup of a wherry cluster, for `wherry backup restore`.\n{NOTICE}\n")
        for name, content in zip(_PARTS, contents, strict=True):
            archive.writestr(name, content)
    try:
        write_private(path, buffer.getvalue())
    except OSError as error:
        raise SetupError(f"cannot write the backup {path}: {error.strerror}") from None


def read(path: Path, newest_format: int) -> Backup:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read the backup {path}: {error.strerror}") from None
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            label = msgspec.json.decode(archive.read(_PARTS[0]), type=Label)
            if label.format > newest_format:
                raise SetupError(
                    f"{path} has format {label.format}, from wherry {label.wherry}, "
                    f"and this wherry reads up to {newest_format}. Upgrade wherry"
                )
            return Backup(
                label, archive.read(_PARTS[1]), msgspec.msgpack.decode(archive.read(_PARTS[2]), type=Snapshot)
            )
    # zipfile has no one error for a header that makes no sense.
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError) as error:
        raise SetupError(f"{path} is damaged, or is no backup of wherry's ({error}). Nothing was replaced") from None
