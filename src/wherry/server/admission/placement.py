"""Helpers for the admission plugins that add node selectors and tolerations to pods."""

from collections.abc import Sequence

from wherry.api.types.core import Namespace, Pod, Toleration
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes

ANNOTATION_PREFIX = "scheduler.alpha.kubernetes.io/"


def covers(wide: Toleration, narrow: Toleration) -> bool:
    seconds = wide.toleration_seconds
    return (
        wide.key in ("", narrow.key)
        and wide.effect in ("", narrow.effect)
        and (wide.operator == "Exists" or (narrow.operator != "Exists" and wide.value == narrow.value))
        and (seconds is None or (narrow.toleration_seconds is not None and narrow.toleration_seconds <= seconds))
    )


def tolerating(pod: Pod, wanted: Sequence[Toleration]) -> Pod:
    present = pod.spec.tolerations
    missing = tuple(each for each in wanted if not any(covers(own, each) for own in present))
    return pod.replace(spec=pod.spec.replace(tolerations=present + missing)) if missing else pod


class PodPlacementPlugin(AdmissionPlugin):
    resources = ("pods",)

    def __init__(self, server: ApiServer) -> None:
        self._registry = server.registry

    def _annotation(self, attributes: Attributes, name: str) -> str:
        namespace = self._registry.peek(Namespace, attributes.namespace)
        return namespace.metadata.annotations.get(ANNOTATION_PREFIX + name, "") if namespace else ""
