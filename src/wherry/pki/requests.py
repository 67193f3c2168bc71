"""Certificate signing requests, and what each built-in signer accepts."""

from collections.abc import Collection

from cryptography import x509
from cryptography.x509.oid import NameOID

from wherry.api.requests import User
from wherry.frozen import Frozen

CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"
NODE_CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
NODE_SERVING_SIGNER = "kubernetes.io/kubelet-serving"
NODES, NODE_PREFIX = "system:nodes", "system:node:"
_KEY_USAGES = {"digital signature", "key encipherment"}


class CsrSigner(Frozen):
    purpose: str
    is_for_nodes: bool


SIGNERS = {
    CLIENT_SIGNER: CsrSigner("client auth", is_for_nodes=False),
    NODE_CLIENT_SIGNER: CsrSigner("client auth", is_for_nodes=True),
    NODE_SERVING_SIGNER: CsrSigner("server auth", is_for_nodes=True),
}


def user_named(subject: x509.Name) -> User:
    """Return the user that a certificate's subject names. Of several common names, the last counts."""
    names, groups = (
        [str(each.value) for each in subject.get_attributes_for_oid(oid)]
        for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME)
    )
    return User(names[-1] if names else "", tuple(groups))


def subject_of(pem: bytes) -> User:
    return user_named(x509.load_pem_x509_csr(pem).subject)


def alternative_names(request: x509.CertificateSigningRequest) -> list[x509.GeneralName]:
    names = (each.value for each in request.extensions if isinstance(each.value, x509.SubjectAlternativeName))
    return list(next(names, ()))


def objection(signer: CsrSigner, pem: bytes, usages: Collection[str]) -> str:
    """Say why a signer would refuse a request, or return an empty string."""
    try:
        request = x509.load_pem_x509_csr(pem)
        user, names = user_named(request.subject), alternative_names(request)
    except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType) as error:
        return f"the request cannot be read: {error}"
    if set(usages) - _KEY_USAGES != {signer.purpose}:
        return f"the usages must be {signer.purpose}, with no others but digital signature and key encipherment"
    if not signer.is_for_nodes:
        return ""
    if user.groups != (NODES,) or not user.name.startswith(NODE_PREFIX):
        return f"the subject must be O={NODES}, CN={NODE_PREFIX}NAME"
    if signer.purpose == "client auth":
        return "a node's client certificate has no alternative names" if names else ""
    are_hosts = names and all(isinstance(name, x509.DNSName | x509.IPAddress) for name in names)
    return "" if are_hosts else "the alternative names must be host names or IP addresses, and at least one"
