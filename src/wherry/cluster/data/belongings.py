"""All that a server needs beside its objects: its keys, its settings, and the files that those name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from wherry.api.codecs import yaml
from wherry.cluster.certificates import SERVING
from wherry.cluster.directory import DataDirectory
from wherry.cluster.errors import SetupError
from wherry.cluster.settings import Settings
from wherry.pki.files import write_private
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig, KubeconfigError
from wherry.server.aggregation.delegate import FRONT_PROXY_CA

_KUBECONFIGS = ("server.authentication-webhook", "server.authorization-webhook", "server.audit.webhook")
_FILES = (
    "store-ca-file",
    "store-cert-file",
    "store-key-file",
    "plugin.*",
    "node.kubelet-config",
    "node.image-credential-provider-config",
    "node.registries.*.ca-file",
    "node.ship-logs.ca-file",
    "server.token-file",
    "server.authentication-config",
    "server.encryption-config",
    "server.trusted-proxy.ca-file",
    "server.audit.policy",
    *_KUBECONFIGS,
)
_FileName = Annotated[str, msgspec.Meta(pattern=r"\A[^./\x00][^/\x00]{0,250}\Z")]  # None can lead out of its folder.


class _Belongings(msgspec.Struct):
    settings: dict[str, Any]  # Where they named a file, they have its key in `files`.
    keys: dict[_FileName, bytes]
    files: dict[_FileName, bytes]
    directory: str = ""  # The one that they came from.


def pack(directory: DataDirectory, settings: Settings) -> bytes:
    """The result holds private keys. Raises SetupError."""
    keyring = Keyring(directory.keys)  # It makes a key on first use, and two copies must not each make their own.
    _ = keyring.authority(), keyring.authority(FRONT_PROXY_CA), keyring.signer
    keys = {path.name: _read(path) for path in directory.keys.glob("[!.]*") if path.is_file() and path.name != SERVING}
    plain, files = msgspec.json.decode(msgspec.json.encode(settings)), {}
    for index, (setting, holder, key) in enumerate(_named_files(plain)):
        path = Path(holder[key])
        holder[key] = path.name if path.parent == directory.files else f"{index}-{path.name}"
        files[holder[key]] = _self_contained(path) if setting in _KUBECONFIGS else _read(path)
    return msgspec.msgpack.encode(_Belongings(plain, keys, files, str(directory)))


def settings_in(packed: bytes, directory: DataDirectory) -> Settings:
    """What `unpack` would return. It writes nothing, and raises SetupError if they are damaged."""
    belongings = _decoded(packed)
    for setting, holder, key in _named_files(belongings.settings):
        if holder[key] not in belongings.files:
            raise SetupError(f"the cluster's keys and settings are damaged: they lack the file of {setting}")
        holder[key] = str(directory.files / holder[key])
    return Settings().overlaid(belongings.settings, "the cluster's settings")


def origin(packed: bytes) -> str:
    """Return the data directory that they came from. Format 1 does not say."""
    return _decoded(packed).directory


def unpack(packed: bytes, directory: DataDirectory) -> Settings:
    """The settings point at the copies. It is for the caller to have the directory remember them."""
    settings, belongings = settings_in(packed, directory), _decoded(packed)
    directory.create()
    for folder, contents in ((directory.keys, belongings.keys), (directory.files, belongings.files)):
        for name, content in contents.items():
            folder.mkdir(0o700, exist_ok=True)
            write_private(folder / name, content)
    return settings


def _decoded(packed: bytes) -> _Belongings:
    try:
        return msgspec.msgpack.decode(packed, type=_Belongings)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SetupError(f"the cluster's keys and settings are damaged: {error}") from None


def _named_files(plain: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each setting that names a file, with the map or list that holds the name, and its place there."""

    def places(holder: Any, step: str) -> list[tuple[Any, Any]]:
        keys = range(len(holder)) if isinstance(holder, list) else holder if isinstance(holder, dict) else ()
        return [(holder, key) for key in keys if step in ("*", key) and holder[key]]

    for setting in _FILES:
        found = [([plain], 0)]
        for step in setting.split("."):
            found = [place for holder, key in found for place in places(holder[key], step)]
        yield from ((setting, *place) for place in found)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {path}, which the cluster needs: {error.strerror}") from None


def _self_contained(path: Path) -> bytes:
    """A kubeconfig may name further files."""
    try:
        config = Kubeconfig.read(path)
    except KubeconfigError as error:
        raise SetupError(str(error)) from None
    plain = yaml.parse(config.text(), lambda _: None)
    if config.server_name:
        plain["clusters"][0]["cluster"]["tls-server-name"] = config.server_name
    return yaml.encode(plain)
