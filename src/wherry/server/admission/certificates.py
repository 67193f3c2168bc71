"""The certificate plugins, which limit who may approve or sign a request, and which subjects it may name."""

from wherry.api.types.certificates import CertificateSigningRequest
from wherry.pki.requests import CLIENT_SIGNER, subject_of
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes
from wherry.server.chains.authorization import MASTERS, AccessAttributes

_GROUP = "certificates.k8s.io"
_REQUESTS = f"certificatesigningrequests.{_GROUP}"


class _ForSigner(AdmissionPlugin):
    operations = ("UPDATE",)

    def __init__(self, server: ApiServer) -> None:
        self._authorizer = server.authorizer

    async def _require(self, attributes: Attributes, verb: str) -> None:
        signer = attributes.old.spec.signer_name
        for name in (signer, f"{signer.partition('/')[0]}/*"):
            access = AccessAttributes(verb, _GROUP, "*", "signers", name=name)
            if (await self._authorizer.decide(attributes.call.user, access)).allowed:
                return
        raise attributes.forbidden(f'user not permitted to {verb} requests with signerName "{signer}"')


class CertificateApproval(_ForSigner):
    name = "CertificateApproval"
    resources = (f"{_REQUESTS}/approval",)

    async def validate(self, attributes: Attributes) -> None:
        await self._require(attributes, "approve")


class CertificateSigning(_ForSigner):
    name = "CertificateSigning"
    resources = (f"{_REQUESTS}/status",)

    async def validate(self, attributes: Attributes) -> None:
        if attributes.object.status != attributes.old.status:
            await self._require(attributes, "sign")


class CertificateSubjectRestriction(AdmissionPlugin):
    name = "CertificateSubjectRestriction"
    resources = (_REQUESTS,)

    def __init__(self, _: ApiServer) -> None:
        pass

    async def validate(self, attributes: Attributes) -> None:
        request: CertificateSigningRequest = attributes.object
        if request.spec.signer_name == CLIENT_SIGNER and MASTERS in subject_of(request.spec.request).groups:
            raise attributes.forbidden(f"use of {CLIENT_SIGNER} signer with {MASTERS} group is not allowed")
