"""TokenRequest: issues a token for a service account."""

from datetime import timedelta
from functools import partial
from typing import cast

from wherry.api import errors
from wherry.api.causes import FieldPath
from wherry.api.types.authentication import BoundObjectReference, TokenRequest, TokenRequestStatus
from wherry.api.types.core import Pod, ServiceAccount
from wherry.api.types.objects import Object, resource_of
from wherry.api.values import Time
from wherry.kinds.rules import between
from wherry.server.api import ApiServer
from wherry.server.authn.serviceaccounts import BINDABLE, ServiceAccountTokens
from wherry.server.call import Call, Outcome
from wherry.server.registry import Action
from wherry.server.resources.actions import admitted, answer

_USUAL_SECONDS = 3600
# A pod's own token asks for this. It is granted for a year, for the sake of clients that never read the file again.
_MOUNTED_SECONDS, _YEAR_SECONDS = 3607, 365 * 86400


def install(server: ApiServer) -> None:
    tokens = ServiceAccountTokens(server.settings.service_account_issuer, server.keyring, server.registry, server.clock)
    server.authenticator.sources.append(tokens)
    server.registry[ServiceAccount].actions["token"] = Action(TokenRequest, partial(_issue, server, tokens), _default)


def _default(request: TokenRequest) -> TokenRequest:
    if request.spec.expiration_seconds is not None:
        return request
    return request.replace(spec=request.spec.replace(expiration_seconds=_USUAL_SECONDS))


async def _issue(server: ApiServer, tokens: ServiceAccountTokens, call: Call) -> Outcome:
    request = cast(TokenRequest, await admitted(server, call))
    account = _found(server, ServiceAccount, *request.key)
    assert isinstance(account, ServiceAccount)
    spec = request.spec.replace(audiences=request.spec.audiences or (tokens.issuer,))
    if causes := list(between(spec.expiration_seconds, 600, 2**32, FieldPath("spec.expirationSeconds"))):
        raise errors.invalid("authentication.k8s.io", "TokenRequest", "", causes)
    bound = _bound(server, account, spec.bound_object_ref) if spec.bound_object_ref else None
    seconds, now = spec.expiration_seconds or _USUAL_SECONDS, Time.of(server.clock.now())
    is_mounted = isinstance(bound, Pod) and seconds == _MOUNTED_SECONDS and spec.audiences == (tokens.issuer,)
    status = TokenRequestStatus(
        token=tokens.issue(account, bound, spec.audiences, _YEAR_SECONDS if is_mounted else seconds),
        expiration_timestamp=now + timedelta(seconds=seconds),
    )
    metadata = request.metadata.replace(creation_timestamp=now, uid=account.metadata.uid)
    return answer(request.replace(metadata=metadata, spec=spec, status=status))


def _found(server: ApiServer, of: type[Object], namespace: str, name: str) -> Object:
    if obj := server.registry.peek(of, name, namespace if of.NAMESPACED else ""):
        return obj
    raise errors.not_found(resource_of(of), name)


def _bound(server: ApiServer, account: ServiceAccount, reference: BoundObjectReference) -> Object:
    of = BINDABLE.get(reference.kind.lower())
    if not of or of.__name__ != reference.kind or "/" in reference.api_version:
        raise errors.bad_request(f"a token can be bound to a Pod, a Secret or a Node, not to a {reference.kind!r}")
    bound = _found(server, of, account.metadata.namespace, reference.name)
    if isinstance(bound, Pod) and bound.spec.service_account_name != account.metadata.name:
        raise errors.bad_request(
            f"pod {reference.name} runs as another service account, {bound.spec.service_account_name}"
        )
    if reference.uid not in ("", bound.metadata.uid):
        raise errors.conflict(resource_of(of), reference.name, "the object of that UID is gone")
    return bound
