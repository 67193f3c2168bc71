"""Makes sure of a server, and of the token, before anything secret is sent to it."""

import base64
import hmac
import re
from contextlib import aclosing
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from wherry.api.codecs import yaml
from wherry.api.errors import ApiError
from wherry.api.types.core import ConfigMap
from wherry.client.remote import RemoteClient
from wherry.clock import RealClock
from wherry.config.errors import SetupError
from wherry.daemon.joining.cluster_info import PUBLIC
from wherry.pki import tls
from wherry.pki.bootstrap import CLUSTER_INFO, SIGNATURE_PREFIX, BootstrapToken, authority_hash
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks

SERVER_NAME = "kubernetes.default.svc"  # Every server's certificate has it, at whatever address the server is found.
_SECONDS = 10


def checked_url(text: str) -> str:
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        if url.scheme == "https" and url.hostname and url.path in ("", "/") and not url.username and url.port != 0:
            return f"https://{url.netloc}"
    except ValueError:
        pass
    raise SetupError(f"{text!r} is not a server's URL, such as https://192.0.2.1:6443")


async def _cluster_info(client: RemoteClient, server: str) -> ConfigMap:
    try:
        async with aclosing(client):
            return await client.get(ConfigMap, CLUSTER_INFO, PUBLIC)
    except ApiError as error:
        if error.code in (401, 403, 404):
            raise SetupError(f"{server} takes no new machines yet. Run `wherry token create` there") from None
        if "CERTIFICATE_VERIFY_FAILED" in error.message:
            why = "Check both machines' clocks, and that nothing stands between them"
            raise SetupError(
                f"{server} shows a certificate that the cluster's authority does not vouch for. {why}"
            ) from None
        raise SetupError(
            f"{error}. Check the URL, and that the server has a --listen address other than loopback"
        ) from None


def _pinned_authority(info: ConfigMap, ca_hash: str, server: str) -> bytes:
    try:
        cluster = yaml.parse(info.data["kubeconfig"].encode(), lambda _: None)["clusters"][0]["cluster"]
        offered = x509.load_pem_x509_certificates(base64.b64decode(cluster["certificate-authority-data"]))
    except (ApiError, LookupError, TypeError, ValueError):
        raise SetupError(f"{server} does not name its authority. Run `wherry token create` there") from None
    for certificate in offered:
        if authority_hash(certificate) == ca_hash:
            return certificate.public_bytes(Encoding.PEM)
    raise SetupError(
        f"the authority of {server} does not match --ca-hash: it is another cluster, or the hash is mistyped"
    )


async def discover(server: str, token: BootstrapToken, ca_hash: str) -> Kubeconfig:
    """Verify the server and the token, and return a kubeconfig that bears the token. Raises SetupError."""
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", ca_hash := ca_hash.strip().lower()):
        raise SetupError("--ca-hash is `sha256:` and 64 hexadecimal digits, as `wherry token create` prints it")
    tasks = Tasks(RealClock())
    unverified = RemoteClient(server, tls.unverified(), tasks, silent_seconds=_SECONDS)
    authority = _pinned_authority(await _cluster_info(unverified, server), ca_hash, server)
    verified = RemoteClient.of(Kubeconfig(server, authority, server_name=SERVER_NAME), tasks, silent_seconds=_SECONDS)
    info = await _cluster_info(verified, server)
    signature = info.data.get(SIGNATURE_PREFIX + token.id, "")
    if not hmac.compare_digest(signature.encode(), token.signature(info.data["kubeconfig"]).encode()):
        raise SetupError(
            "the token is wrong, deleted or expired. Make another with `wherry token create` on the server"
        )
    return Kubeconfig(server, authority, token=str(token), server_name=SERVER_NAME)
