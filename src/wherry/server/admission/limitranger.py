"""LimitRanger: pods and claims take their defaults from the namespace's LimitRanges, and must keep within them."""

from collections.abc import Iterator

from wherry.api.amounts import Amounts, of_containers
from wherry.api.types.core import Container, LimitRange, LimitRangeItem, Pod, ResourceRequirements
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes

_ANNOTATION = "kubernetes.io/limit-ranger"


def _with_defaults(pod: Pod, limit_range: LimitRange) -> Pod:
    items = [item for item in limit_range.spec.limits if item.type == "Container"]
    requests = {name: amount for item in items for name, amount in item.default_request.items()}
    limits = {name: amount for item in items for name, amount in item.default.items()}
    notes = []

    def filled(container: Container, noun: str) -> Container:
        own = container.resources
        for side, added in (("request", requests.keys() - own.requests), ("limit", limits.keys() - own.limits)):
            if added:
                notes.append(f"{', '.join(sorted(added))} {side} for {noun} {container.name}")
        return container.replace(
            resources=own.replace(requests={**requests, **own.requests}, limits={**limits, **own.limits})
        )

    spec = pod.spec.replace(
        containers=tuple(filled(container, "container") for container in pod.spec.containers),
        init_containers=tuple(filled(container, "init container") for container in pod.spec.init_containers),
    )
    if not notes:
        return pod
    annotations = {**pod.metadata.annotations, _ANNOTATION: f"LimitRanger plugin set: {'; '.join(notes)}"}
    return pod.replace(spec=spec).with_metadata(annotations=annotations)


def _breaches(item: LimitRangeItem, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for name, least in item.min.items():
        rule = f"minimum {name} usage per {item.type} is {least}"
        if name not in requests:
            yield f"{rule}, but no request is specified"
        elif (lowest := min(requests[name], limits.get(name, requests[name]))) < least:
            yield f"{rule}, but {'request' if lowest == requests[name] else 'limit'} is {lowest}"
    for name, most in item.max.items():
        rule = f"maximum {name} usage per {item.type} is {most}"
        if name not in limits:
            yield f"{rule}, but no limit is specified"
        elif (highest := max(limits[name], requests.get(name, limits[name]))) > most:
            yield f"{rule}, but {'limit' if highest == limits[name] else 'request'} is {highest}"
    for name, ratio in item.max_limit_request_ratio.items():
        rule = f"{name} max limit to request ratio per {item.type} is {ratio}"
        if not (requests.get(name) and limits.get(name)):
            yield f"{rule}, so both must be set and above 0"
        elif limits[name].milli * 1000 > ratio.milli * requests[name].milli:
            yield f"{rule}, but the limit is {limits[name]} and the request {requests[name]}"


def _pod_breaches(item: LimitRangeItem, pod: Pod) -> Iterator[str]:
    if item.type == "Container":
        for container in (*pod.spec.containers, *pod.spec.init_containers):
            yield from _breaches(item, container.resources.requests, container.resources.limits)
    elif item.type == "Pod":
        own = pod.spec.resources or ResourceRequirements()
        requests = {**of_containers(pod.spec, "requests"), **own.requests}
        yield from _breaches(item, requests, {**of_containers(pod.spec, "limits"), **own.limits})


class LimitRanger(AdmissionPlugin):
    name = "LimitRanger"
    operations = ("CREATE", "UPDATE")
    resources = ("pods", "pods/resize", "persistentvolumeclaims")

    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry

    def _ranges(self, attributes: Attributes) -> list[LimitRange]:
        """Return the LimitRanges that apply. None apply to an update of a pod, or of a terminating object."""
        if attributes.old and (attributes.resource == "pods" or attributes.old.is_terminating):
            return []
        return self._registry.peek_all(LimitRange, attributes.namespace)

    async def mutate(self, attributes: Attributes) -> None:
        if isinstance(attributes.object, Pod):
            for limit_range in self._ranges(attributes):
                attributes.object = _with_defaults(attributes.object, limit_range)

    async def validate(self, attributes: Attributes) -> None:
        obj = attributes.object
        for limit_range in self._ranges(attributes):
            breaches: list[str] = []
            for item in limit_range.spec.limits:
                if isinstance(obj, Pod):
                    breaches += _pod_breaches(item, obj)
                elif item.type == "PersistentVolumeClaim":  # Only what a claim asks for counts.
                    requests = obj.spec.resources.requests
                    breaches += _breaches(item.replace(max_limit_request_ratio={}), requests, requests)
            if breaches:
                raise attributes.forbidden(f"{'; '.join(breaches)} (LimitRange {limit_range.metadata.name})")
