"""All that a server needs beside its objects: its keys, its settings, and the files that those name."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import inspect

from wherry.api.codecs import yaml
from wherry.config.errors import SetupError
from wherry.config.reading import NamedPath, named_paths
from wherry.config.settings import Settings
from wherry.datadir.directory import DataDirectory
from wherry.files import write_private
from wherry.paths import INPUT, KUBECONFIG
from wherry.pki.contexts import KubeconfigError
from wherry.pki.keyring import SERVING, Keyring
from wherry.pki.kubeconfig import Kubeconfig
from wherry.server.egress.delegate import FRONT_PROXY_CA

_FileName = Annotated[str, msgspec.Meta(pattern=r"\A[^./\x00][^/\x00]{0,250}\Z")]  # None can lead out of its folder.


class _ServerBundle(msgspec.Struct):
    settings: dict[str, Any]  # Where they named a file, they have its key in `files`.
    keys: dict[_FileName, bytes]
    files: dict[_FileName, bytes]
    directory: str = ""  # The one that they came from.


def pack(directory: DataDirectory, settings: Settings) -> bytes:
    """Return the server's bundle, which holds private keys. Raises SetupError."""
    keyring = Keyring(directory.keys)  # It makes a key on first use, and two copies must not each make their own.
    _ = keyring.authority(), keyring.authority(FRONT_PROXY_CA), keyring.signer
    keys = {path.name: _read(path) for path in directory.keys.glob("[!.]*") if path.is_file() and path.name != SERVING}
    plain, files = settings.stored_form(), {}
    for index, (_, use, holder, key) in enumerate(_named_files(plain)):
        path = Path(holder[key])
        holder[key] = path.name if path.parent == directory.files else f"{index}-{path.name}"
        files[holder[key]] = _self_contained(path) if use == KUBECONFIG else _read(path)
    return msgspec.msgpack.encode(_ServerBundle(plain, keys, files, str(directory)))


def settings_in(packed: bytes, directory: DataDirectory) -> Settings:
    """Return the settings that `unpack` would, and write nothing. Raises SetupError if the bundle is damaged."""
    contents = _decoded(packed)
    for setting, _, holder, key in _named_files(contents.settings):
        if holder[key] not in contents.files:
            raise SetupError(f"the cluster's keys and settings are damaged: they lack the file of {setting}")
        holder[key] = str(directory.files / holder[key])
    return Settings.from_stored(contents.settings, "the cluster's settings")


def origin(packed: bytes) -> str:
    """Return the data directory that a bundle came from. Format 1 does not say."""
    return _decoded(packed).directory


def unpack(packed: bytes, directory: DataDirectory) -> Settings:
    """Write a bundle's keys and files, and return its settings, which point at the copies.

    The caller has the directory remember them.
    """
    settings, contents = settings_in(packed, directory), _decoded(packed)
    directory.create()
    for folder, files in ((directory.keys, contents.keys), (directory.files, contents.files)):
        for name, content in files.items():
            folder.mkdir(0o700, exist_ok=True)
            write_private(folder / name, content)
    return settings


def _decoded(packed: bytes) -> _ServerBundle:
    try:
        return msgspec.msgpack.decode(packed, type=_ServerBundle)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SetupError(f"the cluster's keys and settings are damaged: {error}") from None


def _named_files(plain: dict[str, Any]) -> list[NamedPath]:
    return [each for each in named_paths(plain, inspect.type_info(Settings)) if each.use in (INPUT, KUBECONFIG)]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {path}, which the cluster needs: {error.strerror}") from None


def _self_contained(path: Path) -> bytes:
    """Return a kubeconfig with the content of the further files that it names."""
    try:
        config = Kubeconfig.read(path)
    except KubeconfigError as error:
        raise SetupError(str(error)) from None
    plain = yaml.parse(config.text(), lambda _: None)
    if config.server_name:
        plain["clusters"][0]["cluster"]["tls-server-name"] = config.server_name
    return yaml.encode(plain)
