"""The certificate with which the API serves operators, and with which they serve their webhooks."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

from wherry.clock import RealClock
from wherry.frozen import Frozen
from wherry.pki import tls
from wherry.pki.authority import CertificateAuthority, Credential, new_authority

_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)  # A virtual clock can show any date.
_NO_CHECK_TIME = 0x200000  # OpenSSL's flag, for which `ssl` has no name.


class Certificates(Frozen):
    authority: bytes
    api: ssl.SSLContext
    webhooks: Credential


@cache
def certificates() -> Certificates:
    """Return this process's certificates. They are trusted for nothing but its operators' connections."""
    authority = CertificateAuthority(new_authority("wherry-operators", RealClock().now(), _ALWAYS), RealClock())
    api, webhooks = (authority.for_server(name, ("127.0.0.1", "localhost"), _ALWAYS) for name in ("api", "webhooks"))
    context = tls.for_server(api.certificate, api.key)
    # kopf opens dozens of connections at each start, and their handshakes would be half of its cost.
    context.num_tickets = 0
    with suppress(ssl.SSLError):  # OpenSSL 1.1 cannot be given this curve.
        context.set_ecdh_curve("X25519")
    return Certificates(authority.certificate, context, webhooks)


@cache
def webhook_trust(bundle: bytes) -> ssl.SSLContext:
    """Trust the certificate that the operator was given, and those of a webhook's `caBundle`, at any date."""
    try:
        context = tls.trusting(certificates().authority + bundle)
    except ValueError:  # Manifests hold a placeholder until a certificate is injected.
        context = tls.trusting(certificates().authority)
    context.check_hostname = False  # The connection is known to lead to the operator's own socket.
    context.verify_flags |= _NO_CHECK_TIME
    return context
