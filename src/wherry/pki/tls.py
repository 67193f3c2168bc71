"""TLS contexts, from certificates and keys that are held in memory."""

import ssl
import tempfile
from pathlib import Path


def present(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Make a context use this certificate in future handshakes."""
    with tempfile.TemporaryDirectory() as folder:  # `ssl` reads keys only from files.
        chain = Path(folder, "chain.pem")
        chain.write_bytes(certificate + b"\n" + key)
        context.load_cert_chain(chain)


def for_server(certificate: bytes, key: bytes, *client_authorities: bytes) -> ssl.SSLContext:
    """Make a server's context. A client certificate is optional, but one from an unknown CA ends the handshake."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    present(context, certificate, key)
    if any(client_authorities):
        context.load_verify_locations(cadata=b"\n".join(client_authorities).decode())
        context.verify_mode = ssl.CERT_OPTIONAL
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The authority may itself be an intermediate one.
    context.set_alpn_protocols(["http/1.1"])
    return context


def trusting(bundle: bytes) -> ssl.SSLContext:
    """Make a client's context, which trusts the machine's CAs if the bundle is empty. Raises ValueError."""
    try:
        context = ssl.create_default_context(cadata=bundle.decode() or None)
    except (ssl.SSLError, ValueError, TypeError):
        raise ValueError("the bundle of authorities holds no certificate in PEM") from None
    # Others' certificates need only satisfy Go, which is not strict, and trusts whatever is in the bundle.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def unverified() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
