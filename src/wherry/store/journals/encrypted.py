"""A journal that encrypts what another journal keeps. Its stored form is the one that Kubernetes writes to etcd."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes

from wherry.api.codecs.protobuf import MAGIC
from wherry.store.journals import Journal, JournalError, Record, RevisionConflict, StorageKey, Takes
from wherry.store.journals.etcd.layout import key_of

_MARK = b"k8s:enc:"


@dataclass(frozen=True)
class EncryptionKey:
    cipher: Literal["aesgcm", "aescbc"]
    name: str
    secret: bytes = field(repr=False)

    @property
    def prefix(self) -> bytes:
        return _MARK + f"{self.cipher}:v1:{self.name}:".encode()

    def seal(self, plain: bytes, address: StorageKey) -> bytes:
        if self.cipher == "aesgcm":
            nonce = secrets.token_bytes(12)
            return self.prefix + nonce + aead.AESGCM(self.secret).encrypt(nonce, plain, key_of(address))
        vector, padder = secrets.token_bytes(16), padding.PKCS7(128).padder()
        cipher = Cipher(algorithms.AES(self.secret), modes.CBC(vector)).encryptor()
        return self.prefix + vector + cipher.update(padder.update(plain) + padder.finalize()) + cipher.finalize()

    def unseal(self, stored: bytes, address: StorageKey) -> bytes:
        """Decrypt a stored value. Raises ValueError or InvalidTag."""
        sealed = stored.removeprefix(self.prefix)
        if self.cipher == "aesgcm":
            with suppress(InvalidTag):  # The key ties a value to its place, so that it cannot be moved to another.
                return aead.AESGCM(self.secret).decrypt(sealed[:12], sealed[12:], key_of(address))
            return aead.AESGCM(self.secret).decrypt(sealed[:12], sealed[12:], _early_path(address))
        cipher = Cipher(algorithms.AES(self.secret), modes.CBC(sealed[:16])).decryptor()
        unpadder = padding.PKCS7(128).unpadder()
        plain = unpadder.update(cipher.update(sealed[16:]) + cipher.finalize()) + unpadder.finalize()
        if not plain.startswith(MAGIC):
            plain.decode()  # This mode has no check of its own, but a wrong key does not yield text.
        return plain


def _early_path(address: StorageKey) -> bytes:
    """Return the authenticated data that values in older data directories were encrypted with."""
    return "/".join(("/registry", *filter(None, address))).encode()


KeysFor = Callable[[str], Sequence[EncryptionKey | None]]
"""For a collection, the key to write with and then the others to read with. None stands for no encryption."""


class EncryptedJournal:
    """Encrypts values. On opening it rewrites what is not under its first key, so a restart rotates keys."""

    def __init__(self, inner: Journal, keys_for: KeysFor, rewrites: bool = True) -> None:
        self._inner, self._keys_for, self._rewrites = inner, keys_for, rewrites
        self.waits = inner.waits

    async def open(self, feed: Callable[[Record], None], takes: Takes | None = None) -> tuple[int, list[Record]]:
        early: list[Record] = []
        self._feed: Callable[[Record], None] = early.append

        def takes_plain(record: Record) -> bool:
            is_plain = not (self._keys_for(record.address.collection)[0] or self._is_outdated(record))
            return is_plain and takes is not None and takes(record)

        revision, stored = await self._inner.open(lambda record: self._feed(self._plain(record)), takes_plain)
        records = {record.address: self._plain(record) for record in stored}
        for record in filter(self._is_outdated, stored if self._rewrites else ()):
            with suppress(RevisionConflict):
                await self.commit(record.address, record.revision, records[record.address].value)
        records |= {record.address: record for record in early}
        self._feed = feed
        return early[-1].revision if early else revision, [each for each in records.values() if each.value is not None]

    async def commit(self, address: StorageKey, expected_revision: int, value: bytes | None) -> int:
        key = self._keys_for(address.collection)[0]
        return await self._inner.commit(
            address, expected_revision, key.seal(value, address) if key and value else value
        )

    async def barrier(self) -> None:
        await self._inner.barrier()

    async def flush(self) -> None:
        await self._inner.flush()

    async def close(self) -> None:
        await self._inner.close()

    def _is_outdated(self, record: Record) -> bool:
        key, value = self._keys_for(record.address.collection)[0], record.value or b""
        return not value.startswith(key.prefix) if key else value.startswith(_MARK)

    def _plain(self, record: Record) -> Record:
        address, _, value = record
        if not value or not value.startswith(_MARK):
            return record
        for key in self._keys_for(address.collection):
            if key and value.startswith(key.prefix):
                with suppress(ValueError, InvalidTag):
                    return record._replace(value=key.unseal(value, address))
        _, _, cipher, _, name, *_ = (*value[:200].decode(errors="replace").split(":"), "", "", "")
        raise JournalError(
            f"{address} is encrypted with the {cipher} key {name!r}, which is missing or has "
            "changed. Put it back in the file that server.encryption-config names"
        )
