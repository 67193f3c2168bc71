"""Explains why an Ingress does not serve all its routes."""

from wherry.api.types.core import Secret, Service
from wherry.api.types.networking import Ingress, IngressClass
from wherry.api.types.objects import Key
from wherry.explain.causes import isolation
from wherry.explain.explanation import Explanation, healthy, trouble
from wherry.explain.inquiry import Inquiry, quoted
from wherry.explain.text import listed
from wherry.kinds.addresses import INGRESS_CONTROLLER, INGRESS_SOURCE
from wherry.routing import annotations
from wherry.routing.ingress import NOT_SERVED
from wherry.routing.model import LISTEN_FAILED

_BROKEN = "BrokenRoute", "cannot serve all its routes"


async def ingress(inquiry: Inquiry, ingress: Ingress) -> Explanation:
    spec, namespace = ingress.spec, ingress.metadata.namespace
    ingress_class = await _class_of(inquiry, ingress)
    is_ours = bool(ingress_class and ingress_class.spec.controller == INGRESS_CONTROLLER)
    if is_ours and (closed := await _closure(inquiry, ingress)):
        return closed
    backends = (spec.default_backend, *(path.backend for rule in spec.rules if rule.http for path in rule.http.paths))
    named = (backend.service for backend in backends if backend and backend.service)
    targets = dict.fromkeys(((namespace, each.name), each.port.name or each.port.number) for each in named)
    causes = [
        *[await backend(inquiry, *target) for target in targets],
        *[await inquiry.absence(Secret, tls.secret_name, namespace, "Create this TLS Secret") for tls in spec.tls],
        await inquiry.absence(
            IngressClass, spec.ingress_class_name or "", remedy="Install its controller, or name another"
        ),
    ]
    if any(causes):
        return trouble(ingress, *_BROKEN, causes=causes)
    source = ingress_class.metadata.annotations.get(INGRESS_SOURCE, "") if ingress_class else ""
    if any(causes := [await isolation.closed_to_proxy(inquiry, source, *target) for target in targets]):
        return trouble(ingress, *_BROKEN, causes=causes)
    has_address = bool(ingress.status.load_balancer.ingress)
    if not has_address and (events := await inquiry.warnings(ingress, NOT_SERVED, LISTEN_FAILED)):
        return trouble(ingress, events[0].reason, "is not served", "Mend what its events name", quoted(events))
    note = "" if has_address else "No ingress controller has given it an address."
    return healthy(ingress, "all its back ends have endpoints", note, *quoted(await inquiry.warnings(ingress)))


async def _class_of(inquiry: Inquiry, ingress: Ingress) -> IngressClass | None:
    name = ingress.spec.ingress_class_name or ingress.metadata.annotations.get("kubernetes.io/ingress.class")
    for each in await inquiry.list(IngressClass, is_needed=False) or ():
        is_default = each.metadata.annotations.get("ingressclass.kubernetes.io/is-default-class") == "true"
        if each.metadata.name == name or (is_default and not name):
            return each
    return None


async def _closure(inquiry: Inquiry, ingress: Ingress) -> Explanation | None:
    """Judge the annotations as the controller does, since its event does not last."""
    named: dict[Key, Secret | None] = {}
    annotations.read(ingress, named.setdefault)
    for namespace, name in named:
        named[namespace, name] = await inquiry.find(Secret, name, namespace)
        if not named[namespace, name] and not await inquiry.absence(Secret, name, namespace):
            return None  # The caller may not read it, so only the events can tell.
    if not (guards := annotations.read(ingress, named.get).unenforced):
        return None
    return trouble(
        ingress,
        NOT_SERVED,
        "answers 403 on all its paths, as it has a guard that wherry cannot enforce",
        "Mend or remove the annotation, or install the controller that it is meant for",
        [f"Annotation {each}." for each in guards],
    )


async def backend(inquiry: Inquiry, key: Key, wanted: int | str) -> Explanation | None:
    """Return what is wrong with the Service that a route names, or with its port."""
    namespace, name = key
    found = await inquiry.find(Service, name, namespace)
    ports = found.spec.ports if found else ()
    if found and found.spec.type != "ExternalName" and not any(wanted in (port.name, port.port) for port in ports):
        known = listed(f"{port.port}" + (f" ({port.name})" if port.name else "") for port in ports)
        return trouble(found, "PortMismatch", f"has no port {wanted}", f"Point the route at one of its ports: {known}")
    return await inquiry.follow(Service, name, namespace)
