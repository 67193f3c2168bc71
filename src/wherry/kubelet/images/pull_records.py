"""Remembers with whose credentials each image was pulled, so that a pod without them cannot use the node's copy."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from wherry.files import write_private
from wherry.kubelet.cri import messages as m

Proof = m.AuthConfig | str  # Credentials from a pull Secret, or the UID of a service account.
_ANYONE = "anyone"


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


class PullRecords:
    """One empty file for each image, repository and credential. An image that was imported has none."""

    def __init__(self, folder: Path, open_repositories: Sequence[str] = ("*",)) -> None:
        """An imported image is open only in `open_repositories`. One of them that ends in `*` is a prefix."""
        self._folder = folder
        self._open_repositories = open_repositories

    def _pulls_of(self, image_id: str) -> Path:
        return self._folder / _digest(image_id)

    @contextmanager
    def pulling(self, repository: str) -> Iterator[None]:
        """Leave a mark during a pull with a pod's credentials. If the kubelet dies, what it fetched is not open."""
        self._folder.mkdir(0o700, exist_ok=True)
        descriptor, mark = tempfile.mkstemp(prefix=f"pulling-{_digest(repository)}", dir=self._folder)
        os.close(descriptor)
        yield
        Path(mark).unlink()

    def note_pull(self, image_id: str, repository: str, credentials: Proof | None) -> None:
        """Note a pull with a pod's credentials, or with None one that every pod of the node could have made."""
        pulls = self._pulls_of(image_id)
        pulls.mkdir(0o700, parents=True, exist_ok=True)
        write_private(pulls / (_digest(repository, credentials) if credentials else _ANYONE), b"")

    def allows(self, image_id: str, repository: str, credentials: Iterable[Proof]) -> bool:
        with suppress(FileNotFoundError):
            made = {file.name for file in self._pulls_of(image_id).iterdir()}
            return _ANYONE in made or any(_digest(repository, each) in made for each in credentials)
        is_open = any(
            repository.startswith(each[:-1]) if each.endswith("*") else repository == each
            for each in self._open_repositories
        )
        return is_open and not any(self._folder.glob(f"pulling-{_digest(repository)}*"))
