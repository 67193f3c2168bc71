"""Requests, stores and rotates a node's own certificates, as upstream's certificate manager does."""

import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from cryptography import x509

from wherry.api import conditions
from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.certificates import CertificateSigningRequest, CertificateSigningRequestSpec
from wherry.api.types.meta import ObjectMeta
from wherry.backoff import back_off
from wherry.client.base import Client
from wherry.clock import RealClock
from wherry.files import write_private
from wherry.frozen import Frozen
from wherry.metrics import counter, gauge
from wherry.pki.authority import Credential, signing_request
from wherry.pki.requests import NODE_CLIENT_SIGNER, NODE_PREFIX, NODE_SERVING_SIGNER, NODES, SIGNERS
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_LONGEST_WAIT = 3600  # Seconds. Timers stand still while a machine sleeps, and certificates age.
_RENEWAL_ERRORS = {
    "client": counter("kubelet_certificate_manager_client_expiration_renew_errors", "Renewals that failed."),
    "server": counter("kubelet_server_expiration_renew_errors", "Renewals that failed."),
}


async def request_certificate(client: Client, node: str, hosts: Sequence[str] = ()) -> Credential:
    """Request a serving certificate if `hosts` are named, and otherwise a client's.

    It waits until someone decides, and raises ApiError.
    """
    signer = NODE_SERVING_SIGNER if hosts else NODE_CLIENT_SIGNER
    pem, key = signing_request(User(NODE_PREFIX + node, (NODES,)), hosts)
    usages = ("digital signature", SIGNERS[signer].purpose)
    spec = CertificateSigningRequestSpec(request=pem, signer_name=signer, usages=usages)
    asked = await client.create(CertificateSigningRequest(metadata=ObjectMeta(generate_name="csr-"), spec=spec))
    name = asked.metadata.name
    version = asked.metadata.resource_version
    async with aclosing(client.watch(type(asked), since=version, fields=f"metadata.name={name}")) as changes:
        async for change in changes:
            status = change.object.status
            if status.certificate:
                return Credential(status.certificate, key)
            if refusal := conditions.find(status.conditions, "Denied") or conditions.find(status.conditions, "Failed"):
                raise ApiError(403, f"signing request {name} was refused: {refusal.message or refusal.reason}")
            if change.type == "DELETED":
                break
    raise ApiError(504, f"signing request {name} was not approved. See `kubectl certificate approve`")


class CertificateStore(Frozen):
    """Keeps certificates under a `-current` link.

    Each certificate lies in one file with its key, so that no reader ever finds a pair that does not match.
    """

    folder: Path
    purpose: str  # `client` or `server`.

    @property
    def current(self) -> Path:
        return self.folder / f"kubelet-{self.purpose}-current.pem"

    def certificate(self) -> x509.Certificate | None:
        """Return the current certificate, or None if there is none that is still valid."""
        try:
            found = x509.load_pem_x509_certificate(self.current.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return found if found.not_valid_after_utc > RealClock().now() else None

    def credential(self) -> Credential:
        both = self.current.read_bytes()
        return Credential(both, both)

    def keep(self, credential: Credential) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        file = self.folder / f"kubelet-{self.purpose}-{RealClock().now():%Y-%m-%d-%H-%M-%S-%f}.pem"
        write_private(file, credential.certificate + credential.key)
        link = file.with_suffix(".link")
        earlier = self.current.resolve()
        link.symlink_to(file.name)
        link.replace(self.current)
        for each in self.folder.glob(f"kubelet-{self.purpose}-2*"):
            if each.resolve() not in (file.resolve(), earlier):
                each.unlink()

    def seconds_until_due(self, share_of_life: float) -> float:
        if not (certificate := self.certificate()):
            return 0
        expiry = certificate.not_valid_after_utc
        now = RealClock().now()
        kept = max(datetime.fromtimestamp(self.current.stat().st_mtime, UTC), certificate.not_valid_before_utc)
        start = min(kept, now)
        due = start + (expiry - start) * share_of_life
        return (due - now).total_seconds()


def _life_left(store: CertificateStore) -> list[str]:
    certificate = store.certificate()
    seconds = (certificate.not_valid_after_utc - RealClock().now()).total_seconds() if certificate else 0
    return [gauge(f"kubelet_certificate_manager_{store.purpose}_ttl_seconds", "Life left.").line(int(seconds))]


async def rotate(
    store: CertificateStore,
    ask: Callable[[], Awaitable[Credential]],
    use: Callable[[Credential], Awaitable[object]],
    tasks: Tasks,
) -> None:
    """Renew the certificate in time, until cancelled.

    Each node waits for a different share of its life, so that they do not all ask at once.
    """
    failures = 0
    share = random.uniform(0.6, 0.8)
    errors = _RENEWAL_ERRORS[store.purpose]
    tasks.metrics.declare((errors,))
    tasks.metrics.collectors[f"{store.purpose} certificate"] = partial(_life_left, store)
    while True:
        if (wait := store.seconds_until_due(share)) > 0:
            await tasks.sleep(min(wait, _LONGEST_WAIT))
            continue
        try:
            credential = await ask()
            store.keep(credential)
            await use(credential)
        except (ApiError, OSError) as error:
            failures += 1
            tasks.metrics.add(errors)
            log.warning("the node's %s certificate could not be renewed: %s", store.purpose, error)
            await tasks.sleep(back_off(failures, first=0.2, longest=60))
        else:
            failures = 0
            log.info("the node has a new %s certificate", store.purpose)
            await tasks.sleep(1)  # An authority near its end gives certificates that are due at once.
