"""The fields of Gateway API's specs that wherry reads, with the defaults that its CRDs give them."""

from typing import TypeVar

import msgspec

from wherry.api.types.meta import LabelSelector
from wherry.api.types.objects import CustomObject

S = TypeVar("S")
GROUP = "gateway.networking.k8s.io"
CONTROLLER = "wherry.dev/gateway"
ROUTE_KINDS = ("HTTPRoute", "GRPCRoute", "TLSRoute")


class _Spec(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Reference(_Spec, frozen=True):
    name: str = ""
    namespace: str = ""
    group: str = ""
    kind: str = ""


class GatewayClassSpec(_Spec, frozen=True):
    controller_name: str = ""
    parameters_ref: Reference | None = None


class RouteNamespaces(_Spec, frozen=True):
    from_: str = msgspec.field(default="Same", name="from")
    selector: LabelSelector | None = None


class RouteKind(_Spec, frozen=True):
    kind: str = ""
    group: str = GROUP


class AllowedRoutes(_Spec, frozen=True):
    namespaces: RouteNamespaces = RouteNamespaces()
    kinds: tuple[RouteKind, ...] = ()


class ListenerTls(_Spec, frozen=True):
    mode: str = "Terminate"
    certificate_refs: tuple[Reference, ...] = ()


class ListenerSpec(_Spec, frozen=True):
    name: str
    port: int
    protocol: str
    hostname: str = ""
    tls: ListenerTls = ListenerTls()
    allowed_routes: AllowedRoutes = AllowedRoutes()


class GatewayAddress(_Spec, frozen=True):
    type: str = "IPAddress"
    value: str = ""


class Infrastructure(_Spec, frozen=True):
    parameters_ref: Reference | None = None


class GatewayTls(_Spec, frozen=True):
    frontend: dict[str, object] | None = None  # It asks for clients' certificates.


class GatewaySpec(_Spec, frozen=True):
    gateway_class_name: str = ""
    listeners: tuple[ListenerSpec, ...] = ()
    addresses: tuple[GatewayAddress, ...] = ()
    infrastructure: Infrastructure = Infrastructure()
    tls: GatewayTls = GatewayTls()


class GrantSpec(_Spec, frozen=True):
    from_: tuple[Reference, ...] = msgspec.field(default=(), name="from")
    to: tuple[Reference, ...] = ()


class ParentReference(_Spec, frozen=True):
    name: str = ""
    namespace: str = ""
    group: str = GROUP
    kind: str = "Gateway"
    section_name: str = ""
    port: int = 0


class NamedValue(_Spec, frozen=True):
    name: str = ""
    value: str = ""
    type: str = "Exact"


class PathMatch(_Spec, frozen=True):
    type: str = "PathPrefix"
    value: str = "/"


class GrpcMethod(_Spec, frozen=True):
    type: str = "Exact"
    service: str = ""
    method: str = ""


class RouteMatch(_Spec, frozen=True):
    path: PathMatch = PathMatch()
    method: str | GrpcMethod = ""
    headers: tuple[NamedValue, ...] = ()
    query_params: tuple[NamedValue, ...] = ()


class HeaderFilter(_Spec, frozen=True):
    set: tuple[NamedValue, ...] = ()
    add: tuple[NamedValue, ...] = ()
    remove: tuple[str, ...] = ()


class PathModifier(_Spec, frozen=True):
    type: str = ""
    replace_full_path: str = ""
    replace_prefix_match: str = ""


class UrlFilter(_Spec, frozen=True):
    """A redirect, or a rewrite, which has only the first two."""

    hostname: str = ""
    path: PathModifier | None = None
    scheme: str = ""
    port: int = 0
    status_code: int = 302


class RouteFilter(_Spec, frozen=True):
    type: str = ""
    request_header_modifier: HeaderFilter = HeaderFilter()
    response_header_modifier: HeaderFilter = HeaderFilter()
    request_redirect: UrlFilter = UrlFilter()
    url_rewrite: UrlFilter = UrlFilter()


class BackendRef(Reference, frozen=True):
    port: int = 0
    weight: int = 1
    filters: tuple[RouteFilter, ...] = ()


class Timeouts(_Spec, frozen=True):
    request: str = ""
    backend_request: str = ""


class RouteRule(_Spec, frozen=True):
    matches: tuple[RouteMatch, ...] = ()
    filters: tuple[RouteFilter, ...] = ()
    backend_refs: tuple[BackendRef, ...] = ()
    timeouts: Timeouts = Timeouts()


class RouteSpec(_Spec, frozen=True):
    """Of an HTTPRoute, a GRPCRoute or a TLSRoute, each of which has some of these fields."""

    parent_refs: tuple[ParentReference, ...] = ()
    hostnames: tuple[str, ...] = ()
    rules: tuple[RouteRule, ...] = ()


def spec_of(obj: CustomObject, form: type[S]) -> S | None:
    """Return an object's spec. It is None only under CRDs that are not Gateway API's own."""
    try:
        return msgspec.convert(obj.body.get("spec", {}), form)
    except msgspec.ValidationError:
        return None
