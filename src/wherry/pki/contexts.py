"""Finds one context in kubeconfig files, which are merged as kubectl merges them."""

import base64
import binascii
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wherry.api.errors import ApiError
from wherry.frozen import Frozen


class KubeconfigError(Exception):
    """A kubeconfig cannot be used. The message names the file and the cause."""


class Entry(Frozen):
    """The settings of a cluster, a user or a context, with the file that their paths are relative to."""

    settings: dict[str, Any]
    file: Path

    def text(self, key: str) -> str:
        if not isinstance(value := self.settings.get(key) or "", str):
            raise KubeconfigError(f"{self.file}: {key} must be text")
        return value

    def path(self, key: str) -> Path:
        return self.file.parent / self.text(key)

    def material(self, key: str) -> bytes:
        """Return what is embedded as `key-data`, or else in the file that `key` names."""
        try:
            if embedded := self.text(f"{key}-data"):
                return base64.b64decode(embedded)
            return self.path(key).read_bytes() if self.text(key) else b""
        except OSError as error:
            raise KubeconfigError(f"{self.file} cannot be read: {error}") from None
        except binascii.Error as error:
            raise KubeconfigError(f"{self.file} is not a kubeconfig: {key}-data is not base64: {error}") from None


class KubeContext(Frozen):
    cluster: Entry
    user: Entry
    namespace: str

    @property
    def server(self) -> str:
        if not (server := self.cluster.text("server").rstrip("/")):
            raise KubeconfigError(f"{self.cluster.file} is not a kubeconfig: the key 'server' is missing")
        return server

    @property
    def token(self) -> str:
        return self.user.text("token") or self.user.material("tokenFile").decode(errors="replace").strip()


def usual_files() -> list[Path]:
    """Return the files that kubectl reads if it is given none."""
    named = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    return [path for path in named if path.exists()] or named[:1] or [Path.home() / ".kube" / "config"]


def read(files: Sequence[Path], name: str = "") -> KubeContext:
    """Read the named context, or else the current one. Where files disagree, the first counts."""
    where = " with ".join(map(str, files))
    entries: dict[str, dict[str, Entry]] = {"cluster": {}, "user": {}, "context": {}}
    for file in files:
        current = _add(file, entries)
        name = name or current

    def named(section: str, wanted: str) -> Entry:
        if wanted not in entries[section]:
            choices = f". Choose from: {', '.join(entries[section])}" if entries[section] else ""
            raise KubeconfigError(f"{where} has no {section} named {wanted!r}{choices}")
        return entries[section][wanted]

    if not name:
        raise KubeconfigError(
            f"{where} is not a kubeconfig with a context in use: the key 'current-context' is missing"
        )
    context = named("context", name)
    user = named("user", context.text("user")) if context.text("user") else Entry({}, context.file)
    return KubeContext(named("cluster", context.text("cluster")), user, context.text("namespace"))


def _add(file: Path, entries: dict[str, dict[str, Entry]]) -> str:
    """Add a file's entries to those of the earlier files, and return its current context."""
    from wherry.api.codecs import yaml

    try:
        config = yaml.parse_file(file.read_bytes()).value or {}
        for section, known in entries.items():
            for entry in config.get(f"{section}s") or ():
                if not isinstance(settings := entry.get(section) or {}, dict):
                    raise KubeconfigError(f"{file}: the {section} {entry['name']!r} must be a map")
                known.setdefault(str(entry["name"]), Entry(settings, file))
        return str(config.get("current-context") or "")
    except (OSError, ApiError) as error:
        raise KubeconfigError(f"{file} cannot be read: {error}") from None
    except KeyError as error:
        raise KubeconfigError(f"{file} is not a kubeconfig: the key {error} is missing") from None
    except (AttributeError, TypeError) as error:
        raise KubeconfigError(f"{file} is not a kubeconfig: {error!r}") from None
