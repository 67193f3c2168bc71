"""A cluster's long-lived keys, each made when it is first asked for."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wherry.pki.authority import Authority, new_authority
from wherry.pki.files import write_private

if TYPE_CHECKING:
    from wherry.pki.tokens import Signer


class KeyringError(Exception):
    """The message names the file and the cause."""


class Keyring:
    """In a folder that only its owner can enter or, without one, in memory."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._authorities: dict[str, Authority] = {}
        self._contents: dict[str, bytes] = {}

    def content(self, file_name: str, make: Callable[[], bytes]) -> bytes:
        if file_name not in self._contents:
            path = self._folder and self._folder / file_name
            if path and not path.exists():
                path.parent.mkdir(0o700, exist_ok=True)
                write_private(path, make())
            self._contents[file_name] = path.read_bytes() if path else make()
        return self._contents[file_name]

    @cached_property
    def signer(self) -> "Signer":
        """Of service accounts' tokens."""
        from wherry.pki.tokens import Signer, new_key

        return Signer(self.content("service-accounts.pem", new_key))

    def authority(self, name: str = "ca") -> Authority:
        if name not in self._authorities:
            try:
                self._authorities[name] = Authority(
                    self.content(f"{name}.pem", lambda: new_authority(f"wherry-{name}"))
                )
            except ValueError:
                path = (self._folder or Path()) / f"{name}.pem"
                raise KeyringError(
                    f"{path} does not hold a certificate and its key. Restore it from a backup"
                ) from None
        return self._authorities[name]
