"""The data directory: its layout, its format, and who is using it."""

import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.files import write_private

FORMAT = 2
_NODE_FORMAT = 1  # The directory of a joined node holds no database, and has not changed since.
RENEW, RESTART = b"r", b"a"  # Requests on the pipe of a running wherry. Any other byte asks for a stop.
_TOLERATED = ("lost+found", ".DS_Store")  # In a directory that is otherwise empty.


class _Record(msgspec.Struct, omit_defaults=True):
    format: int
    settings: Any = None  # None after a reset that kept the volumes.
    unfinished: str = ""  # While the files do not fit together: what to tell whoever finds them so.
    path: str = ""  # Where the directory was when this was written.


def moved(value: Any, origin: str, destination: str) -> Any:
    """Return a copy of plain settings, in which each path that lies in `origin` lies in `destination`."""
    if isinstance(value, dict):
        return {key: moved(each, origin, destination) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [moved(each, origin, destination) for each in value]
    if isinstance(value, str) and Path(value).is_relative_to(origin):
        return str(destination / Path(value).relative_to(origin))
    return value


def default_path() -> Path:
    if chosen := os.environ.get("WHERRY_DATA_DIR"):
        return Path(chosen)
    return Path("/var/lib/wherry") if os.geteuid() == 0 else platformdirs.user_data_path("wherry")


@dataclass(frozen=True)
class DataDirectory:
    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", self.path.expanduser().resolve())

    def __str__(self) -> str:
        return str(self.path)

    @property
    def record(self) -> Path:
        return self.path / "wherry.json"

    @property
    def database(self) -> Path:
        return self.path / "state.db"

    @property
    def keys(self) -> Path:
        return self.path / "pki"

    @property
    def files(self) -> Path:
        """Copies of the files that the settings name, if those came from elsewhere."""
        return self.path / "files"

    @property
    def backups(self) -> Path:
        return self.path / "backups"

    @property
    def staged_images(self) -> Path:
        """Holds a backup's images while it is being restored."""
        return self.path / ".restoring"

    @property
    def backup_failure(self) -> Path:
        """Says why the last scheduled backup failed, if it did."""
        return self.path / "backup-failure"

    @property
    def server_id(self) -> Path:
        """Tells this server from the others that share its etcd."""
        return self.path / "server-id"

    @property
    def kubeconfig(self) -> Path:
        return self.path / "kubeconfig"

    @property
    def log(self) -> Path:
        return self.path / "wherry.log"

    @property
    def pid(self) -> Path:
        return self.path / "wherry.pid"

    @property
    def node(self) -> Path:
        return self.path / "node"

    @property
    def further_nodes(self) -> Path:
        return self.path / "nodes"

    def node_folders(self) -> list[Path]:
        """List the folder of every real node that the cluster has had."""
        return [self.node, *sorted(self.further_nodes.glob("*"))]

    @property
    def volumes(self) -> Path:
        return self.path / "volumes"

    @property
    def _stop_pipe(self) -> Path:
        """The pipe that a running wherry holds open. Unlike a process id, it cannot come to mean another process."""
        return self.path / "stop"

    def settings(self) -> Settings | None:
        """Return the remembered settings, or None if the directory holds no cluster and could be given one."""
        record = self._read()
        if record.settings is None:
            return None
        has_moved = record.path not in ("", str(self))
        plain = moved(record.settings, record.path, str(self)) if has_moved else record.settings
        return Settings().overlaid(plain, str(self.record))

    def format(self) -> int:
        return self._read().format

    def _read(self) -> _Record:
        try:
            if not self.record.exists():
                if self.path.exists() and any(not _is_harmless(each.name) for each in self.path.iterdir()):
                    raise SetupError(f"{self} holds files that wherry did not make. Pass an empty or new --data-dir")
                return _Record(FORMAT)
            record = msgspec.json.decode(self.record.read_bytes(), type=_Record)
        except OSError as error:
            raise self.unusable(error) from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise SetupError(f"{self.record} is damaged, or not wherry's ({error}). Restore it from a backup") from None
        if record.format > FORMAT:
            raise SetupError(f"{self} has format {record.format}, and this wherry reads up to {FORMAT}. Upgrade wherry")
        if record.unfinished:
            raise SetupError(record.unfinished)
        return record

    def existing_settings(self) -> Settings:
        if settings := self.settings():
            return settings
        raise SetupError(f"there is no cluster in {self}. Start one with `wherry up`, or pass its --data-dir")

    def remember(self, settings: Settings | None, *, unfinished: str = "") -> None:
        version = _NODE_FORMAT if settings and settings.joined else FORMAT
        record = _Record(version, settings, unfinished, str(self))
        write_private(self.record, msgspec.json.format(msgspec.json.encode(record)) + b"\n")

    def unusable(self, error: OSError) -> SetupError:
        return SetupError(
            f"cannot use {error.filename or self}: {error.strerror}. Pass a --data-dir that you can write"
        )

    def create(self) -> None:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise self.unusable(error) from None
        if not os.access(self.path, os.W_OK):
            raise self.unusable(PermissionError(errno.EACCES, os.strerror(errno.EACCES)))

    @contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        """Hold the directory's lock, which lasts until the last process that has inherited it ends."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise self.in_use() from None
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def volumes_locked(self) -> Iterator[None]:
        """Keep out a second backup, which would thaw the pods that the first has frozen."""
        with DataDirectory(self.volumes).locked(wait=True):
            yield

    def in_use(self) -> SetupError:
        return SetupError(
            f"another wherry is running in {self}. Stop it with `wherry down`, or pass another --data-dir"
        )

    @contextmanager
    def stop_requests(self) -> Iterator[int]:
        """Yield a descriptor that turns readable when someone asks this process to stop."""
        self._stop_pipe.unlink(missing_ok=True)
        os.mkfifo(self._stop_pipe, 0o600)
        descriptor = os.open(self._stop_pipe, os.O_RDWR | os.O_NONBLOCK)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
            self._stop_pipe.unlink(missing_ok=True)

    def is_running(
        self, *, request_stop: bool = False, request_renewal: bool = False, request_restart: bool = False
    ) -> bool:
        try:
            descriptor = os.open(self._stop_pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENXIO):
                return False
            raise self.unusable(error) from None
        try:
            if request_stop or request_renewal or request_restart:
                os.write(descriptor, b"\n" if request_stop else RENEW if request_renewal else RESTART)
            return stat.S_ISFIFO(os.fstat(descriptor).st_mode)
        finally:
            os.close(descriptor)

    def wipe(self, *, volumes: bool) -> None:
        """Delete what wherry made, and nothing else.

        The record goes last, so that an interrupted reset can be run again.
        """
        for pattern in (f"{self.database.name}*", f"{self.log.name}*", ".kubeconfig.*", f".{self.record.name}.*"):
            for path in self.path.glob(pattern):
                path.unlink()
        for path in (self.kubeconfig, self.pid, self._stop_pipe, self.server_id, self.backup_failure):
            path.unlink(missing_ok=True)
        for folder in (self.keys, self.files, self.node, self.further_nodes, self.staged_images):
            _remove(folder)
        if volumes:
            for volume in self.volumes.glob("*"):
                _remove(volume)
            with suppress(OSError):  # It may be a link to another disk, or that disk's mount point.
                self.volumes.rmdir()
        if any(each != self.record and not _is_harmless(each.name) for each in self.path.iterdir()):
            self.remember(None)
        else:
            self.record.unlink(missing_ok=True)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_harmless(name: str) -> bool:
    return name in _TOLERATED or name.startswith(".wherry.json.")
