"""Secret: confidential data, whose type says which keys it must have."""

from collections.abc import Iterator

import msgspec

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.core import Secret
from wherry.kinds import metadata
from wherry.kinds.columns import AGE
from wherry.kinds.core.configmap import MOST_BYTES, frozen
from wherry.kinds.kind import Column, Kind
from wherry.kinds.rules import Causes, text, unchanged

_DATA = FieldPath("data")
_ACCOUNT_NAME = "kubernetes.io/service-account.name"
_JSON_KEYS = {"kubernetes.io/dockercfg": ".dockercfg", "kubernetes.io/dockerconfigjson": ".dockerconfigjson"}


def default(secret: Secret) -> Secret:
    if secret.string_data:
        written = {key: value.encode() for key, value in secret.string_data.items()}
        secret = secret.replace(data={**secret.data, **written}, string_data={})
    return secret if secret.type else secret.replace(type="Opaque")


def validate(secret: Secret) -> Causes:
    yield from metadata.strict_finalizers(secret)
    for key in secret.data:
        yield from text(key, names.data_key, _DATA[key])
    if sum(map(len, secret.data.values())) > MOST_BYTES:
        yield _DATA.too_long(MOST_BYTES)
    for missing in _missing(secret):
        yield missing.required(f"a secret of the type {secret.type} needs it")
    if (json_key := _JSON_KEYS.get(secret.type, "")) and json_key in secret.data:
        try:
            msgspec.json.decode(secret.data[json_key].decode(errors="replace"), type=dict[str, msgspec.Raw] | None)
        except (msgspec.DecodeError, RecursionError):
            yield _DATA[json_key].invalid("must be a JSON object", "<secret contents redacted>")


def _missing(secret: Secret) -> list[FieldPath]:
    data = secret.data
    match secret.type:
        case "kubernetes.io/service-account-token" if not secret.metadata.annotations.get(_ACCOUNT_NAME):
            return [FieldPath("metadata.annotations")[_ACCOUNT_NAME]]
        case "kubernetes.io/basic-auth" if "username" not in data and "password" not in data:
            return [_DATA["username"], _DATA["password"]]
        case "kubernetes.io/ssh-auth" if not data.get("ssh-privatekey"):
            return [_DATA["ssh-privatekey"]]
        case "kubernetes.io/tls":
            return [_DATA[key] for key in ("tls.crt", "tls.key") if key not in data]
        case type if type in _JSON_KEYS and _JSON_KEYS[type] not in data:
            return [_DATA[_JSON_KEYS[type]]]
    return []


def validate_update(new: Secret, old: Secret) -> Causes:
    yield from unchanged(new.type, old.type, FieldPath("type"))
    yield from frozen(new, old)


def warn(secret: Secret, _: Secret | None) -> Iterator[str]:
    if secret.type == "kubernetes.io/tls" and not _is_key_pair(secret.data["tls.crt"], secret.data["tls.key"]):
        yield "tls.crt and tls.key should be a certificate and its private key in PEM, and they are not"


def _is_key_pair(certificate: bytes, key: bytes) -> bool:
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        private = load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True)  # It is only compared.
        return x509.load_pem_x509_certificate(certificate).public_key() == private.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion):
        return False


KIND = Kind(
    Secret,
    default=default,
    validate=validate,
    validate_update=validate_update,
    warn=warn,
    columns=(Column("Type", lambda secret: secret.type), Column("Data", lambda secret: len(secret.data)), AGE),
    fields={"type": lambda secret: secret.type},
)
