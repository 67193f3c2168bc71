"""The data directory: its layout, its format, and who is using it."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.files import write_private
from wherry.system import system

FORMAT = 2
_NODE_FORMAT = 1  # The directory of a joined node holds no database, and has not changed since.
_TOLERATED = ("lost+found", ".DS_Store", ".lock")  # In a directory that is otherwise empty.


class Request(Enum):
    """What another command can ask of a running wherry, with the byte that says so."""

    NOTHING = b""
    STOP = b"\n"
    RESTART = b"a"
    RENEW = b"r"  # Of its certificates.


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
    return Path("/var/lib/wherry") if system.is_root() else platformdirs.user_data_path("wherry")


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
    def history(self) -> Path:
        """Holds people's changes, for `wherry history`."""
        return self.path / "history.db"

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
    def manifest_record(self) -> Path:
        return self.path / "manifests.json"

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
    def rootless_record(self) -> Path:
        """Marks the nodes' files as those of a cluster without root, and names the holder of its namespaces."""
        return self.node / "rootless.json"

    @property
    def published_ports(self) -> Path:
        """Lists the ports that a cluster without root has open on the host."""
        return self.node / "ports"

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
    def pipe(self) -> Path:
        """The pipe that a running wherry holds open. Unlike a process id, it cannot come to mean another process."""
        return self.path / "stop"

    def settings(self) -> Settings | None:
        """Return the remembered settings, or None if the directory holds no cluster and could be given one."""
        record = self._read()
        if record.settings is None:
            return None
        has_moved = record.path not in ("", str(self))
        plain = moved(record.settings, record.path, str(self)) if has_moved else record.settings
        return Settings.from_stored(plain, str(self.record))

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
        record = _Record(version, settings and settings.stored_form(), unfinished, str(self))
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
        with ExitStack() as lock:
            try:
                lock.enter_context(system.locked(self.path, wait=wait))
            except BlockingIOError:
                raise self.in_use() from None
            yield

    @contextmanager
    def volumes_locked(self) -> Iterator[None]:
        """Keep out a second backup, which would thaw the pods that the first has frozen."""
        with DataDirectory(self.volumes).locked(wait=True):
            yield

    def in_use(self) -> SetupError:
        return SetupError(
            f"another wherry is running in {self}. Stop it with `wherry down`, or pass another --data-dir"
        )

    def request(self, request: Request) -> bool:
        """Send a request to the wherry that runs here. Returns False if none does."""
        try:
            return system.send(self.pipe, request.value)
        except OSError as error:
            raise self.unusable(error) from None

    def is_running(self) -> bool:
        return self.request(Request.NOTHING)

    def forget(self) -> None:
        """Drop what a first start has recorded, so that the next can choose other settings. Its logs stay."""
        for path in (*self.path.glob(f"{self.database.name}*"), self.history, self.keys, self.kubeconfig):
            _remove(path)
        self.remember(None)

    def wipe(self, *, volumes: bool) -> None:
        """Delete what wherry made, and nothing else.

        The record goes last, so that an interrupted reset can be run again.
        """
        with_companions = (f"{each.name}*" for each in (self.database, self.history, self.log))
        for pattern in (*with_companions, ".kubeconfig.*", ".manifests.json.*", f".{self.record.name}.*"):
            for path in self.path.glob(pattern):
                path.unlink()
        for path in (self.kubeconfig, self.pid, self.pipe, self.server_id, self.backup_failure, self.manifest_record):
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
