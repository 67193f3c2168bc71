"""Guards the kubelet's own port with TokenReviews and SubjectAccessReviews, as upstream's auth filter does."""

from collections.abc import Mapping

from aiohttp import web
from cryptography import x509

from wherry.api.errors import ApiError
from wherry.api.requests import User
from wherry.api.types.authentication import TokenReview, TokenReviewSpec
from wherry.api.types.authorization import ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec
from wherry.client.base import Client
from wherry.clock import RealClock
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.server import answer, refusal
from wherry.pki.requests import user_named

_VERBS = {"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
# By the first segment of the path, the subresources of a Node of which any one will do. All others need `proxy`.
_SUBRESOURCES: Mapping[str, tuple[str, ...]] = {
    "stats": ("stats",),
    "metrics": ("metrics",),
    "pods": ("pods", "proxy"),
    "runningpods": ("pods", "proxy"),
    "healthz": ("healthz", "proxy"),
    "logs": ("log",),
    "flagz": ("configz", "proxy"),
    "statusz": ("statusz",),
}
_STREAMS = ("exec", "attach", "portForward")  # A WebSocket opens with a GET, but a right to read must not run commands.


class KubeletAuthFilter:
    """Authenticates and authorizes each request.

    Its listener's TLS must accept only client certificates that name users.
    """

    def __init__(self, kubelet: Kubelet, client: Client) -> None:
        self._kubelet = kubelet
        self._client = client

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            await self._authorize(_certified(request) or await self._bearer(request), request)
        except ApiError as error:
            return refusal(error)
        return await answer(self._kubelet, request)

    async def _bearer(self, request: web.BaseRequest) -> User:
        scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() == "bearer" and token.isascii() and token:
            status = (await self._client.create(TokenReview(spec=TokenReviewSpec(token=token.strip())))).status
            if status.authenticated:
                return User(status.user.username, status.user.groups, status.user.uid, status.user.extra)
        raise ApiError(401, "Unauthorized: show a client certificate or a bearer token that the cluster accepts")

    async def _authorize(self, user: User, request: web.BaseRequest) -> None:
        route = "".join(request.rel_url.parts[1:2])
        node = self._kubelet.settings.name
        if request.method not in _VERBS:
            raise ApiError(405, f"a node takes no {request.method} requests")
        verb = "create" if route in _STREAMS else _VERBS[request.method]
        subresources = _SUBRESOURCES.get(route, ("proxy",))
        for subresource in subresources:
            asked = ResourceAttributes(verb=verb, version="v1", resource="nodes", subresource=subresource, name=node)
            spec = SubjectAccessReviewSpec(
                resource_attributes=asked, user=user.name, groups=user.groups, uid=user.uid, extra=user.extra
            )
            if (await self._client.create(SubjectAccessReview(spec=spec))).status.allowed:
                return
        raise ApiError(403, f'User "{user.name}" cannot {verb} resource "nodes/{subresources[0]}" of node "{node}"')


def _certified(request: web.BaseRequest) -> User | None:
    connection = request.get_extra_info("ssl_object")
    if not (encoded := connection and connection.getpeercert(binary_form=True)):
        return None
    certificate = x509.load_der_x509_certificate(encoded)
    user = user_named(certificate.subject)
    is_valid = user.name and certificate.not_valid_after_utc >= RealClock().now()  # A connection can outlive it.
    return User(user.name, (*user.groups, "system:authenticated")) if is_valid else None
