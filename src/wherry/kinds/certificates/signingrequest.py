"""CertificateSigningRequest: one party asks for a certificate, a second approves, and a third signs."""

from datetime import datetime

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.types.certificates import CertificateSigningRequest as Request
from wherry.api.types.certificates import CertificateSigningRequestCondition as Condition
from wherry.api.types.certificates import CertificateSigningRequestStatus
from wherry.api.values import Time
from wherry.kinds import metadata
from wherry.kinds.certificates import pem
from wherry.kinds.columns import AGE, NONE, duration
from wherry.kinds.kind import Column, Kind, RequestContext, Subresource
from wherry.kinds.rules import Causes, distinct, indexed, no_longer, one_of, required_choice, required_text
from wherry.kinds.status import SPEC, STATUS

_SPEC, _CONDITIONS, _CERTIFICATE = FieldPath("spec"), FieldPath("status.conditions"), FieldPath("status.certificate")
_VERDICTS = ("Approved", "Denied")
_FINAL = (*_VERDICTS, "Failed")
_USAGES = (
    "any", "cert sign", "client auth", "code signing", "content commitment", "crl sign", "data encipherment",
    "decipher only", "digital signature", "email protection", "encipher only", "ipsec end system", "ipsec tunnel",
    "ipsec user", "key agreement", "key encipherment", "microsoft sgc", "netscape sgc", "ocsp signing", "s/mime",
    "server auth", "signing", "timestamping",
)  # fmt: skip


def prepare_create(request: Request, context: RequestContext) -> Request:
    user = context.user
    spec = request.spec.replace(username=user.name, uid=user.uid, groups=user.groups, extra=user.extra)
    return request.replace(spec=spec, status=CertificateSigningRequestStatus())


def _of_type(request: Request, condition_type: str) -> list[Condition]:
    return [condition for condition in request.status.conditions if condition.type == condition_type]


def _timed(condition: Condition, old: Request, now: datetime) -> Condition:
    earlier = (one.last_transition_time for one in _of_type(old, condition.type) if one.status == condition.status)
    return condition.replace(
        last_update_time=condition.last_update_time or Time.of(now),
        last_transition_time=condition.last_transition_time or next(filter(None, earlier), Time.of(now)),
    )


def prepare_approval(new: Request, old: Request, context: RequestContext) -> Request:
    conditions = tuple(_timed(condition, old, context.now) for condition in new.status.conditions)
    return new.replace(spec=old.spec, status=old.status.replace(conditions=conditions))


def prepare_status(new: Request, old: Request, context: RequestContext) -> Request:
    """Keep the Approved and Denied conditions as they were. Validation refuses to add or remove one here."""
    verdicts = {
        verdict: iter(_of_type(old, verdict))
        for verdict in _VERDICTS
        if len(_of_type(old, verdict)) == len(_of_type(new, verdict))
    }
    kept = (next(verdicts[one.type]) if one.type in verdicts else one for one in new.status.conditions)
    conditions = tuple(_timed(condition, old, context.now) for condition in kept)
    return new.replace(spec=old.spec, status=new.status.replace(conditions=conditions))


def _signer(name: str) -> str | None:
    if name.count("/") != 1:
        return "must be a domain and a path, as in example.com/signer-name"
    if name == "kubernetes.io/legacy-unknown":
        return "the legacy signerName is not allowed via this API version"
    domain, path = name.split("/")
    if "." not in domain or any(map(names.dns_label, domain.split("."))):
        return "must start with a domain of at least two lower-case parts, as in example.com/signer-name"
    problem = next(filter(None, map(names.dns_subdomain, path.split("."))), None)
    return problem and f"each part of the path {problem}"


def validate_create(request: Request) -> Causes:
    spec = request.spec
    if problem := pem.request_problem(spec.request):
        yield (_SPEC / "request").invalid(problem)
    if not spec.usages:
        yield (_SPEC / "usages").required("say what the certificate is for, such as client auth")
    for usage, at in indexed(spec.usages, _SPEC / "usages"):
        yield from one_of(usage, _USAGES, at)
    yield from distinct(spec.usages, _SPEC / "usages")
    yield from required_text(spec.signer_name, _signer, _SPEC / "signerName")
    if spec.signer_name.count("/") == 1:
        yield from no_longer(spec.signer_name.partition("/")[0], 253, _SPEC / "signerName")
        yield from no_longer(spec.signer_name, 571, _SPEC / "signerName")
    if spec.expiration_seconds is not None and spec.expiration_seconds < 600:
        yield (_SPEC / "expirationSeconds").invalid("must be at least 600 (ten minutes)", spec.expiration_seconds)


def validate_approval(new: Request, old: Request) -> Causes:
    yield from distinct((condition.type for condition in new.status.conditions), _CONDITIONS, "type")
    for condition, at in indexed(new.status.conditions, _CONDITIONS):
        if not condition.type:
            yield (at / "type").required()
        statuses = ("True",) if condition.type in _FINAL else ("False", "True", "Unknown")
        yield from required_choice(condition.status, statuses, at / "status")
    if all(_of_type(new, verdict) for verdict in _VERDICTS):
        yield _CONDITIONS.invalid("Approved and Denied conditions are mutually exclusive")
    for final in _FINAL:
        if len(_of_type(new, final)) < len(_of_type(old, final)):
            yield _CONDITIONS.forbidden(f'updates may not remove a condition of type "{final}"')


def validate_status(new: Request, old: Request) -> Causes:
    yield from validate_approval(new, old)
    for verdict in _VERDICTS:
        if len(_of_type(new, verdict)) > len(_of_type(old, verdict)):
            yield _CONDITIONS.forbidden(f'a condition of type "{verdict}" is added through the approval subresource')
    certificate, before = new.status.certificate, old.status.certificate
    if certificate != before:
        if before:
            yield _CERTIFICATE.forbidden("updates may not modify existing certificate content")
        if certificate and (problem := pem.chain_problem(certificate)):
            yield _CERTIFICATE.invalid(problem)


def _state(request: Request) -> str:
    verdict = next((verdict for verdict in ("Denied", "Approved") if _of_type(request, verdict)), "Pending")
    failed = ",Failed" if _of_type(request, "Failed") else ""
    issued = ",Issued" if request.status.certificate else ""
    return verdict + failed + issued


def _duration(request: Request) -> str:
    return NONE if request.spec.expiration_seconds is None else duration(request.spec.expiration_seconds)


KIND = Kind(
    Request,
    short_names=("csr",),
    prepare_create=prepare_create,
    prepare_update=lambda new, old, _: new.replace(spec=old.spec, status=old.status),
    name_rule=names.path_segment,
    validate=metadata.strict_finalizers,
    validate_create=validate_create,
    reset_fields=(*SPEC, *STATUS),
    subresources=(
        Subresource(
            "approval",
            prepare=prepare_approval,
            validate=validate_approval,
            reset_fields=(*SPEC, ("status", "certificate")),
        ),
        Subresource(
            "status", prepare=prepare_status, validate=validate_status, reset_fields=(*SPEC, ("status", "conditions"))
        ),
    ),
    columns=(
        AGE,
        Column("SignerName", lambda request: request.spec.signer_name),
        Column("Requestor", lambda request: request.spec.username),
        Column("RequestedDuration", _duration),
        Column("Condition", _state),
    ),
    fields={"spec.signerName": lambda request: request.spec.signer_name},
)
