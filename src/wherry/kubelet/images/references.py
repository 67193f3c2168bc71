"""The names of images, and the patterns that credentials are filed under."""

import re
from fnmatch import fnmatchcase

SANDBOX_IMAGE = "localhost/wherry/sandbox:1"
_HUB = "docker.io"
_HUB_ALIASES = ("index.docker.io", "registry-1.docker.io")
_WORD = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:(?P<host>localhost|[-a-zA-Z0-9]*\.[-.a-zA-Z0-9]+|[-.a-zA-Z0-9]+:\d+|\[[:0-9a-f]+\](?::\d+)?)/)?"
    rf"(?P<path>{_WORD}(?:/{_WORD})*)(?::\w[-.\w]{{0,127}})?(?:@[a-z0-9]+:[0-9a-f]{{32,}})?",
    re.ASCII,
)


def repository_of(image: str) -> str | None:
    """Return an image's repository, such as `docker.io/library/redis`, or None if the text is no image's name."""
    match = _REFERENCE.fullmatch(image) if len(image) < 512 else None
    if not match:
        return None
    host = _HUB if match["host"] in (None, *_HUB_ALIASES) else match["host"]
    path = match["path"]
    if host == _HUB and "/" not in path:
        path = f"library/{path}"
    return f"{host}/{path}"


def full_name(image: str) -> str | None:
    """Return an image's name as a runtime lists it, such as `docker.io/library/redis:latest`, or None if it is none."""
    if not (repository := repository_of(image)):
        return None
    if "@" in image:
        return f"{repository}@{image.partition('@')[2]}"
    return f"{repository}:{image.rpartition('/')[2].partition(':')[2] or 'latest'}"


def covers(pattern: str, repository: str) -> bool:
    """Tell whether a credential's pattern matches a repository.

    A `*` stands within one label of the host. The port must be the same, and the path a prefix.
    """
    host, _, path = re.sub(r"/v[12]/?$", "", pattern.rpartition("://")[2]).partition("/")
    actual_host, _, actual_path = repository.partition("/")
    host, _, port = (_HUB if host in _HUB_ALIASES else host).partition(":")
    actual_host, _, actual_port = actual_host.partition(":")
    labels = host.split(".")
    actual = actual_host.split(".")
    is_same_host = len(labels) == len(actual) and all(map(fnmatchcase, actual, labels))
    return is_same_host and port == actual_port and actual_path.startswith(path)
