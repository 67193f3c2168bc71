"""The certificate plugins: who may approve or sign for a signer, and whom nobody may ask to become."""

from wherry.api.types.certificates import CertificateSigningRequest
from wherry.pki.requests import CLIENT_SIGNER, subject_of
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer
from wherry.server.authz.access import MASTERS, Access

_GROUP = "certificates.k8s.io"
_REQUESTS = f"certificatesigningrequests.{_GROUP}"


class _ForSigner(Plugin):
    operations = ("UPDATE",)

    def __init__(self, server: ApiServer) -> None:
        self._authorizer = server.authorizer

    async def _require(self, attempt: Attempt, verb: str) -> None:
        signer = attempt.old.spec.signer_name
        for name in (signer, f"{signer.partition('/')[0]}/*"):
            access = Access(verb, _GROUP, "*", "signers", name=name)
            if (await self._authorizer.decide(attempt.call.user, access)).allowed:
                return
        raise attempt.forbidden(f'user not permitted to {verb} requests with signerName "{signer}"')


class CertificateApproval(_ForSigner):
    name = "CertificateApproval"
    resources = (f"{_REQUESTS}/approval",)

    async def validate(self, attempt: Attempt) -> None:
        await self._require(attempt, "approve")


class CertificateSigning(_ForSigner):
    name = "CertificateSigning"
    resources = (f"{_REQUESTS}/status",)

    async def validate(self, attempt: Attempt) -> None:
        if attempt.object.status != attempt.old.status:
            await self._require(attempt, "sign")


class CertificateSubjectRestriction(Plugin):
    name = "CertificateSubjectRestriction"
    resources = (_REQUESTS,)

    def __init__(self, _: ApiServer) -> None:
        pass

    async def validate(self, attempt: Attempt) -> None:
        request: CertificateSigningRequest = attempt.object
        if request.spec.signer_name == CLIENT_SIGNER and MASTERS in subject_of(request.spec.request).groups:
            raise attempt.forbidden(f"use of {CLIENT_SIGNER} signer with {MASTERS} group is not allowed")
