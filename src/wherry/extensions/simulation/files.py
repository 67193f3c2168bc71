"""`Files`: what a simulated container sees of its own file system and its volumes."""

import errno
import os
import posixpath
from collections.abc import Iterator, MutableMapping, Sequence

from wherry.frozen import Frozen


class Mount(Frozen):
    path: str
    files: dict[str, str]  # The volume's, by their absolute paths in it.
    sub_path: str = "/"
    is_read_only: bool = False


def absolute(*parts: str) -> str:
    return "/" + posixpath.normpath(posixpath.join("/", *parts)).lstrip("/")


def _moved(path: str, old: str, new: str) -> str | None:
    """Return where a path lies once the folder or file `old` is at `new`, or None if it lies outside."""
    if path == old:
        return new
    rest = path.removeprefix(old.rstrip("/") + "/")
    return posixpath.join(new, rest) if rest != path else None


class Files(MutableMapping[str, str]):
    """The text of files, by path. Bytes that are not UTF-8 are kept as surrogates."""

    def __init__(self, mounts: Sequence[Mount], working_dir: str) -> None:
        self._mounts = sorted(mounts, key=lambda mount: len(mount.path), reverse=True)
        self._working_dir = working_dir

    def _find(self, path: str | os.PathLike[str]) -> tuple[Mount, str]:
        path = absolute(self._working_dir, os.fspath(path))
        return next((each, inner) for each in self._mounts if (inner := _moved(path, each.path, each.sub_path)))

    def _find_writable(self, path: str) -> tuple[Mount, str]:
        mount, inner = self._find(path)
        if mount.is_read_only:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)
        return mount, inner

    def __getitem__(self, path: str) -> str:
        mount, inner = self._find(path)
        if inner not in mount.files:
            raise KeyError(path)
        return mount.files[inner]

    def __setitem__(self, path: str, text: str | bytes) -> None:
        if not isinstance(text, str | bytes):
            raise TypeError(f"a file holds text or bytes, not {text!r}")
        mount, inner = self._find_writable(path)
        mount.files[inner] = text if isinstance(text, str) else text.decode(errors="surrogateescape")

    def __delitem__(self, path: str) -> None:
        mount, inner = self._find_writable(path)
        if mount.files.pop(inner, None) is None:
            raise KeyError(path)

    def __iter__(self) -> Iterator[str]:
        for mount in reversed(self._mounts):
            paths = (_moved(inner, mount.sub_path, mount.path) for inner in list(mount.files))
            yield from (path for path in paths if path and self._find(path)[0] is mount)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))
