"""The optional plugins that steer pods towards some nodes, and away from others."""

from collections.abc import Sequence

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.types.core import Namespace, Pod, PodSpec, Toleration
from wherry.kinds.podspec import resources, totals
from wherry.kinds.podspec.members import all_containers
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer

_PREFIX = "scheduler.alpha.kubernetes.io/"
_MEMORY_PRESSURE = Toleration(key="node.kubernetes.io/memory-pressure", operator="Exists", effect="NoSchedule")


def _covers(wide: Toleration, narrow: Toleration) -> bool:
    seconds = wide.toleration_seconds
    return (
        wide.key in ("", narrow.key)
        and wide.effect in ("", narrow.effect)
        and (wide.operator == "Exists" or (narrow.operator != "Exists" and wide.value == narrow.value))
        and (seconds is None or (narrow.toleration_seconds is not None and narrow.toleration_seconds <= seconds))
    )


def _tolerating(pod: Pod, wanted: Sequence[Toleration]) -> Pod:
    present = pod.spec.tolerations
    missing = tuple(each for each in wanted if not any(_covers(own, each) for own in present))
    return pod.replace(spec=pod.spec.replace(tolerations=present + missing)) if missing else pod


class _OnPods(Plugin):
    resources = ("pods",)

    def __init__(self, server: ApiServer) -> None:
        self._catalog = server.catalog

    def _annotation(self, attempt: Attempt, name: str) -> str:
        namespace = self._catalog.peek(Namespace, attempt.namespace)
        return namespace.metadata.annotations.get(_PREFIX + name, "") if namespace else ""


class PodNodeSelector(_OnPods):
    name = "PodNodeSelector"

    async def mutate(self, attempt: Attempt) -> None:
        pod: Pod = attempt.object
        if selector := self._selector(attempt):
            attempt.object = pod.replace(spec=pod.spec.replace(node_selector={**selector, **pod.spec.node_selector}))

    async def validate(self, attempt: Attempt) -> None:
        if not self._selector(attempt).items() <= attempt.object.spec.node_selector.items():
            raise attempt.forbidden("the pod's node selector conflicts with that of its namespace")

    def _selector(self, attempt: Attempt) -> dict[str, str]:
        terms = [term.split("=") for term in self._annotation(attempt, "node-selector").split(",") if term.strip()]
        if any(len(term) != 2 for term in terms):
            raise errors.internal(f"the namespace's {_PREFIX}node-selector must be key=value,key=value")
        return {key.strip(): value.strip() for key, value in terms}


class PodTolerationRestriction(_OnPods):
    name = "PodTolerationRestriction"
    operations = ("CREATE", "UPDATE")

    async def mutate(self, attempt: Attempt) -> None:
        defaults = () if attempt.old else self._listed(attempt, "defaultTolerations")
        has_requests = totals.qos_class(attempt.object.spec) != "BestEffort"
        attempt.object = _tolerating(attempt.object, (*defaults, *[_MEMORY_PRESSURE] * has_requests))

    async def validate(self, attempt: Attempt) -> None:
        allowed = self._listed(attempt, "tolerationsWhitelist")
        for toleration in attempt.object.spec.tolerations if allowed else ():
            if not any(_covers(each, toleration) for each in allowed):
                raise attempt.forbidden(f"its namespace's whitelist does not allow it to tolerate {toleration.key!r}")

    def _listed(self, attempt: Attempt, name: str) -> tuple[Toleration, ...]:
        try:
            listed = json.parse((self._annotation(attempt, name) or "[]").encode())
            return json.from_plain({"tolerations": listed}, PodSpec).tolerations
        except errors.ApiError as error:
            raise errors.internal(f"the namespace's {_PREFIX}{name} is no list of tolerations: {error}") from None


class ExtendedResourceToleration(_OnPods):
    name = "ExtendedResourceToleration"
    operations = ("CREATE", "UPDATE")

    async def mutate(self, attempt: Attempt) -> None:
        asked = {name for container in all_containers(attempt.object.spec) for name in container.resources.requests}
        names = sorted(filter(resources.is_extended, asked))
        wanted = [Toleration(key=name, operator="Exists", effect="NoSchedule") for name in names]
        attempt.object = _tolerating(attempt.object, wanted)
