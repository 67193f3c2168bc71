"""PodTolerationRestriction: a pod gets its namespace's default tolerations, and may have only the allowed ones."""

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.types.core import PodSpec, Toleration
from wherry.kinds.podspec import totals
from wherry.server.admission.placement import ANNOTATION_PREFIX, PodPlacementPlugin, covers, tolerating
from wherry.server.chains.admission import Attributes

_MEMORY_PRESSURE = Toleration(key="node.kubernetes.io/memory-pressure", operator="Exists", effect="NoSchedule")


class PodTolerationRestriction(PodPlacementPlugin):
    name = "PodTolerationRestriction"
    operations = ("CREATE", "UPDATE")

    async def mutate(self, attributes: Attributes) -> None:
        defaults = () if attributes.old else self._listed(attributes, "defaultTolerations")
        has_requests = totals.qos_class(attributes.object.spec) != "BestEffort"
        added = (*defaults, _MEMORY_PRESSURE) if has_requests else tuple(defaults)
        attributes.object = tolerating(attributes.object, added)

    async def validate(self, attributes: Attributes) -> None:
        allowed = self._listed(attributes, "tolerationsWhitelist")
        for toleration in attributes.object.spec.tolerations if allowed else ():
            if not any(covers(each, toleration) for each in allowed):
                raise attributes.forbidden(
                    f"its namespace's whitelist does not allow it to tolerate {toleration.key!r}"
                )

    def _listed(self, attributes: Attributes, name: str) -> tuple[Toleration, ...]:
        try:
            listed = json.parse((self._annotation(attributes, name) or "[]").encode())
            return json.from_plain({"tolerations": listed}, PodSpec).tolerations
        except errors.ApiError as error:
            raise errors.internal(
                f"the namespace's {ANNOTATION_PREFIX}{name} is no list of tolerations: {error}"
            ) from None
