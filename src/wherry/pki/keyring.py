"""A cluster's long-lived keys, each made when it is first asked for."""

from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wherry.api.requests import User
from wherry.clock import Clock, RealClock
from wherry.files import write_private
from wherry.pki.authority import AUTHORITY_LIFE, RENEWED_AFTER, CertificateAuthority, Credential, new_authority

if TYPE_CHECKING:
    from wherry.pki.tokens import TokenSigner

SERVING = "serving.crt"  # The API's own certificate, which each start publishes anew.


class KeyringError(Exception):
    """A key cannot be used. The message names the file and the cause."""


class Keyring:
    """Keeps keys in a folder that only its owner can enter or, without a folder, in memory."""

    def __init__(self, folder: Path | None = None, clock: Clock | None = None) -> None:
        self.clock = clock or RealClock()  # Never a cluster's virtual one: peers judge certificates by real time.
        self._clients: dict[tuple[str, str], tuple[datetime, Credential]] = {}
        self._folder = folder
        self._authorities: dict[str, CertificateAuthority] = {}
        self._contents: dict[str, bytes] = {}
        self.bundles: dict[str, bytes] = {}  # By authority: others' certificates, to be published in its place.
        self.lent: dict[str, Credential] = {}  # By authority: a client certificate that others have issued.

    def content(self, file_name: str, make: Callable[[], bytes]) -> bytes:
        if file_name not in self._contents:
            path = self._folder and self._folder / file_name
            if path and not path.exists():
                path.parent.mkdir(0o700, exist_ok=True)
                write_private(path, make())
            self._contents[file_name] = path.read_bytes() if path else make()
        return self._contents[file_name]

    @cached_property
    def signer(self) -> "TokenSigner":
        """The signer of service account tokens."""
        from wherry.pki.tokens import TokenSigner, new_key

        return TokenSigner(self.content("service-accounts.pem", new_key))

    def publish(self, file_name: str, content: bytes) -> None:
        self._contents[file_name] = content
        if self._folder:
            write_private(self._folder / file_name, content)

    def authority(self, name: str = "ca") -> CertificateAuthority:
        """Return a CA by name. One that is past half its life is renewed when it is first read."""
        file_name, now = f"{name}.pem", self.clock.now()
        if name not in self._authorities:
            try:
                content = self.content(file_name, lambda: new_authority(f"wherry-{name}", now))
                self._authorities[name] = CertificateAuthority(content, self.clock)
            except ValueError:
                path = (self._folder or Path()) / file_name
                raise KeyringError(
                    f"{path} does not hold a certificate and its key. Restore it from a backup"
                ) from None
            if self._authorities[name].expiry - now < AUTHORITY_LIFE / 2:
                self.publish(file_name, content := self._authorities[name].extended())
                self._authorities[name] = CertificateAuthority(content, self.clock)
        return self._authorities[name]

    def adopt(self, pem: bytes) -> None:
        """Sign with an external CA, which is never renewed here. Raises ValueError."""
        self._authorities["ca"] = CertificateAuthority(pem, self.clock)

    def bundle(self, name: str = "ca") -> bytes:
        """Return the CA certificates that others are told to trust."""
        return self.bundles.get(name) or self.authority(name).certificate

    def client(self, authority: str, name: str) -> Credential:
        """Return a client certificate, which is cached in memory until it is due for renewal."""
        if authority in self.lent:
            return self.lent[authority]
        now, held = self.clock.now(), self._clients.get((authority, name))
        if not held or now - held[0] >= RENEWED_AFTER:
            held = self._clients[authority, name] = now, self.authority(authority).for_client(User(name))
        return held[1]
