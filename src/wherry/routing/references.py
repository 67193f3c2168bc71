"""Resolves what routes name: the port of a Service, and the certificate in a Secret."""

from collections.abc import Callable
from typing import NamedTuple

from wherry.api.types.core import Secret, Service, ServicePort
from wherry.api.types.objects import Key
from wherry.routing import hosts
from wherry.routing.model import Destination, KeyPair

_H2C = "kubernetes.io/h2c"
_SHORTEST_RSA = 2048
_UNUSABLE = "does not hold a usable certificate and its key, in PEM, as tls.crt and tls.key"


class Unresolved(Exception):
    """What a route names is missing or unfit. The message says how."""


class Lookups(NamedTuple):
    """How a translation reads other objects. Its caller learns from these calls which objects matter."""

    service: Callable[[Key], Service | None]
    secret: Callable[[Key], Secret | None]
    key_pair: Callable[[Key], KeyPair]  # Raises Unresolved.


def destination(service: Service | None, name: str, port: int | str) -> Destination:
    """Return where a port of a Service leads, by its number or its name. Raises Unresolved."""
    if not service:
        raise Unresolved(f"the Service {name} does not exist")
    if service.spec.type == "ExternalName":
        raise Unresolved(f"the Service {name} is of type ExternalName, which is not supported: give it endpoints")
    found = _tcp_port(service, port)
    if not found:
        raise Unresolved(f"the Service {name} has no TCP port {port}")
    return Destination(service.key, found.name, is_http2=found.app_protocol == _H2C)


def _tcp_port(service: Service, wanted: int | str) -> ServicePort | None:
    return next((p for p in service.spec.ports if p.protocol == "TCP" and wanted in (p.name, p.port)), None)


def key_pair(secret: Secret | None, name: str) -> KeyPair:
    """Return a Secret's certificate and key, written anew so that nothing else comes with them. Raises Unresolved."""
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    if not secret:
        raise Unresolved(f"the Secret {name} does not exist")
    try:
        chain = x509.load_pem_x509_certificates(secret.data.get("tls.crt", b""))
        key = forms.load_pem_private_key(secret.data.get("tls.key", b""), None, unsafe_skip_rsa_key_validation=True)
        is_pair = key.public_key() == chain[0].public_key()
        alternatives = [each.value for each in chain[0].extensions]
    except TypeError:
        raise Unresolved(f"the Secret {name} holds an encrypted key") from None
    except (ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.InvalidVersion):
        raise Unresolved(f"the Secret {name} {_UNUSABLE}") from None
    if not is_pair:
        raise Unresolved(f"the Secret {name} holds a key that is not its certificate's")
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size < _SHORTEST_RSA:
        raise Unresolved(f"the Secret {name} holds an RSA key of fewer than {_SHORTEST_RSA} bits")
    names = [
        each.lower()
        for value in alternatives
        if isinstance(value, x509.SubjectAlternativeName)
        for each in value.get_values_for_type(x509.DNSName)
    ]
    pem = b"".join(each.public_bytes(forms.Encoding.PEM) for each in chain)
    pem += key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    return KeyPair(pem, tuple(filter(hosts.is_valid, names)))
