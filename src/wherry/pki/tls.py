"""TLS contexts, from certificates and keys that are held in memory."""

import ssl
import tempfile
from pathlib import Path


def present(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    """Show this certificate in the handshakes to come."""
    with tempfile.TemporaryDirectory() as folder:  # `ssl` reads keys only from files.
        chain = Path(folder, "chain.pem")
        chain.write_bytes(certificate + b"\n" + key)
        context.load_cert_chain(chain)


def for_server(certificate: bytes, key: bytes, *client_authorities: bytes) -> ssl.SSLContext:
    """A client may show a certificate. One that none of the authorities signed ends the handshake."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    present(context, certificate, key)
    context.load_verify_locations(cadata=b"".join(client_authorities).decode())
    context.verify_mode = ssl.CERT_OPTIONAL
    context.set_alpn_protocols(["http/1.1"])
    return context
