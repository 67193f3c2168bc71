"""A server's metrics about its data directory."""

import shutil
from collections.abc import Iterator
from contextlib import suppress

from wherry.config.errors import SetupError
from wherry.datadir.certificates import certificates_in
from wherry.datadir.directory import DataDirectory
from wherry.metrics import gauge

_AVAILABLE = gauge("wherry_data_directory_available_bytes", "Free space on the disk of the data directory.")
_CAPACITY = gauge("wherry_data_directory_capacity_bytes", "The size of that disk.")
_STORE_SIZE = gauge("wherry_store_size_bytes", "The size of the SQLite database, with its log.")
_EXPIRY = gauge("wherry_certificate_expiration_timestamp_seconds", "When a certificate expires.", "file")


def directory_lines(directory: DataDirectory) -> Iterator[str]:
    with suppress(OSError):
        disk = shutil.disk_usage(directory.path)
        yield _AVAILABLE.line(disk.free)
        yield _CAPACITY.line(disk.total)
        if files := list(directory.path.glob(f"{directory.database.name}*")):
            yield _STORE_SIZE.line(sum(file.stat().st_size for file in files))
    with suppress(SetupError):
        yield from _EXPIRY.lines({(each.file,): each.expiry.timestamp() for each in certificates_in(directory)})
