"""The EncryptionConfiguration file: which resources are stored under which keys."""

from typing import Annotated, Literal

import msgspec

from wherry.api.values import Json
from wherry.server.config.files import ConfigSection
from wherry.store.journals.encrypted import EncryptionKey

_NOT_EMPTY = msgspec.Meta(min_length=1)


class _Key(ConfigSection, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern="^[^:]+$")]
    secret: bytes

    def __post_init__(self) -> None:
        if len(self.secret) not in (16, 24, 32):
            raise ValueError("the secret must be 16, 24 or 32 bytes, in base64")


class _Keys(ConfigSection, frozen=True):
    keys: Annotated[tuple[_Key, ...], _NOT_EMPTY]


class _Provider(ConfigSection, frozen=True):
    aesgcm: _Keys | None = None
    aescbc: _Keys | None = None
    identity: ConfigSection | None = None
    secretbox: Json = None
    kms: Json = None

    def __post_init__(self) -> None:
        if self.secretbox or self.kms or sum(each is not None for each in msgspec.structs.astuple(self)) != 1:
            raise ValueError("a provider is one of aesgcm, aescbc and identity: wherry has neither secretbox nor kms")

    def keys(self) -> list[EncryptionKey | None]:
        keys = self.aesgcm or self.aescbc
        return (
            [EncryptionKey("aesgcm" if self.aesgcm else "aescbc", k.name, k.secret) for k in keys.keys]
            if keys
            else [None]
        )


class _Rule(ConfigSection, frozen=True):
    resources: Annotated[
        tuple[Annotated[str, msgspec.Meta(pattern=r"^(\*\.\*?|(\*\.)?[a-z0-9.-]+)$")], ...], _NOT_EMPTY
    ]
    providers: Annotated[tuple[_Provider, ...], _NOT_EMPTY]


class EncryptionConfiguration(ConfigSection, frozen=True):
    api_version: Literal["apiserver.config.k8s.io/v1"]
    kind: Literal["EncryptionConfiguration"]
    resources: tuple[_Rule, ...]

    def keys_for(self, collection: str) -> list[EncryptionKey | None]:
        spellings = {collection, "*.*", f"*.{collection.partition('.')[2]}"}
        rules = (rule for rule in self.resources if not spellings.isdisjoint(rule.resources))
        return [key for rule in rules for provider in rule.providers for key in provider.keys()] or [None]  # noqa: SIM118
