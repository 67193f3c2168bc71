"""Reads the files that the server's settings name. Whatever is wrong with one stops the start."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from wherry.api.errors import ApiError
from wherry.pki.contexts import KubeconfigError
from wherry.pki.kubeconfig import Kubeconfig

S = TypeVar("S")


class FileError(ValueError):
    """A configuration file cannot be used. The message names the file and the cause."""


class ConfigSection(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    """A section of a file in one of upstream's formats. Unknown fields are refused, as they would have no effect."""


def absolute(name: str) -> Path:
    if not Path(name).is_absolute():
        raise FileError(f"{name} must be an absolute path, since each later start looks for it again")
    return Path(name)


def read_bytes(name: str) -> bytes:
    try:
        return absolute(name).read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {name}: {error.strerror}") from None


def read_as(name: str, parse: Callable[[bytes], S]) -> S:
    """Read a file with `parse`, and turn its ValueError into a FileError."""
    content = read_bytes(name)
    try:
        return parse(content)
    except (ApiError, ValueError) as error:
        raise FileError(f"{name}, {error}") from None


def read_yaml(name: str, of: type[S]) -> S:
    from wherry.api.codecs import yaml

    def parse(content: bytes) -> S:
        document = yaml.parse_file(content)
        if not document.value:
            raise ValueError("line 1: the file is empty")
        try:
            return msgspec.convert(document.value, of)
        except msgspec.ValidationError as error:
            problem, _, path = str(error).partition(" - at `$")
            unknown = re.search(r"unknown field `(.*)`", problem)
            path = (path.rstrip("`") + (f".{unknown[1]}" if unknown else "")).lstrip(".")
            near = (line for key, line in document.lines.items() if key.startswith(path))
            line = document.lines.get(path) or min(near, default=document.line)
            raise ValueError(f"line {line}: {path}: {problem}" if path else f"line {line}: {problem}") from None

    return read_as(name, parse)


def read_backend(name: str) -> Kubeconfig:
    """Read the kubeconfig of a webhook."""
    try:
        config = Kubeconfig.read(absolute(name))
        config.tls()
    except KubeconfigError as error:
        raise FileError(str(error)) from None
    except (ValueError, OSError) as error:
        raise FileError(f"{name}: {error}") from None
    if not config.server.startswith("https://"):
        raise FileError(f"{name}: the server must be an https:// URL")
    return config
