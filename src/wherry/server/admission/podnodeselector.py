"""PodNodeSelector: a pod takes on the node selector of its namespace, and may not contradict it."""

from wherry.api import errors
from wherry.api.types.core import Pod
from wherry.server.admission.placement import ANNOTATION_PREFIX, PodPlacementPlugin
from wherry.server.chains.admission import Attributes


class PodNodeSelector(PodPlacementPlugin):
    name = "PodNodeSelector"

    async def mutate(self, attributes: Attributes) -> None:
        pod: Pod = attributes.object
        if selector := self._selector(attributes):
            attributes.object = pod.replace(spec=pod.spec.replace(node_selector={**selector, **pod.spec.node_selector}))

    async def validate(self, attributes: Attributes) -> None:
        if not self._selector(attributes).items() <= attributes.object.spec.node_selector.items():
            raise attributes.forbidden("the pod's node selector conflicts with that of its namespace")

    def _selector(self, attributes: Attributes) -> dict[str, str]:
        terms = [term.split("=") for term in self._annotation(attributes, "node-selector").split(",") if term.strip()]
        if any(len(term) != 2 for term in terms):
            raise errors.internal(f"the namespace's {ANNOTATION_PREFIX}node-selector must be key=value,key=value")
        return {key.strip(): value.strip() for key, value in terms}
