"""The certificates with which a cluster serves and is administered. Each start issues them, and they renew in time."""

import ssl
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path

from wherry.assembly import listening
from wherry.clock import Timer
from wherry.config.settings import Settings
from wherry.files import write_private
from wherry.pki import tls
from wherry.pki.authority import RENEWED_AFTER, Credential
from wherry.pki.keyring import SERVING, Keyring

_LONGEST_WAIT = timedelta(hours=1)  # Timers stand still while a machine sleeps, and certificates age.


def serving_credential(keyring: Keyring, settings: Settings) -> Credential:
    credential = keyring.authority().for_server("kube-apiserver", listening.hosts(settings))
    keyring.publish(SERVING, credential.certificate)
    return credential


def write_kubeconfig(path: Path, keyring: Keyring, settings: Settings) -> None:
    server = listening.url(settings, settings.port)
    write_private(path, listening.kubeconfig(keyring.authority(), server).text())


class CertificateRotation:
    def __init__(self, keyring: Keyring, settings: Settings) -> None:
        self._keyring, self._settings = keyring, settings
        self._timer: Timer | None = None
        self._issued = keyring.clock.now()
        self.also: list[Callable[[], object]] = []  # Each issues one certificate afresh.

    def serving_context(self, client_authorities: bytes) -> ssl.SSLContext:
        return self._context(lambda: serving_credential(self._keyring, self._settings), client_authorities)

    def node_context(self, name: str, hosts: Sequence[str]) -> ssl.SSLContext:
        """Return the TLS context of a kubelet's own port, which trusts only the cluster's own authority."""
        authority = self._keyring.authority()
        return self._context(lambda: authority.for_server(f"system:node:{name}", hosts), authority.certificate)

    def _context(self, issue: Callable[[], Credential], client_authorities: bytes) -> ssl.SSLContext:
        """Return a TLS context that shows each new certificate from the next handshake on."""

        def present() -> None:
            credential = issue()
            tls.present(context, credential.certificate, credential.key)

        first = issue()
        context = tls.for_server(first.certificate, first.key, client_authorities)
        self.also.append(present)
        self._watch()
        return context

    def renew(self) -> None:
        for issue in self.also:
            issue()
        self._issued = self._keyring.clock.now()

    def _watch(self) -> None:
        self.stop()
        self._timer = self._keyring.clock.call_later(_LONGEST_WAIT.total_seconds(), self._watch)
        if self._keyring.clock.now() - self._issued >= RENEWED_AFTER:
            self.renew()

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
