"""Who a client certificate says that the caller is. TLS has already checked who signed it."""

import hashlib
import ssl

from wherry.api.requests import User
from wherry.server.authz.access import AUTHENTICATED

CREDENTIAL_ID = "authentication.kubernetes.io/credential-id"


def user_of(connection: ssl.SSLObject) -> User | None:
    certificate, encoded = connection.getpeercert(), connection.getpeercert(binary_form=True)
    if not certificate or not encoded:
        return None
    subject = [(attribute[0], attribute[1]) for part in certificate["subject"] for attribute in part]
    name = next((value for key, value in subject if key == "commonName"), None)
    groups = (*(value for key, value in subject if key == "organizationName"), AUTHENTICATED)
    extra = {CREDENTIAL_ID: (f"X509SHA256={hashlib.sha256(encoded).hexdigest()}",)}
    return User(name, groups, extra=extra) if name else None
