"""ExtendedResourceToleration: a pod that asks for an extended resource tolerates the taint of that name."""

from wherry.api.types.core import Toleration
from wherry.kinds.podspec import resources
from wherry.kinds.podspec.members import all_containers
from wherry.server.admission.placement import PodPlacementPlugin, tolerating
from wherry.server.chains.admission import Attributes


class ExtendedResourceToleration(PodPlacementPlugin):
    name = "ExtendedResourceToleration"
    operations = ("CREATE", "UPDATE")

    async def mutate(self, attributes: Attributes) -> None:
        asked = {name for container in all_containers(attributes.object.spec) for name in container.resources.requests}
        names = sorted(filter(resources.is_extended, asked))
        wanted = [Toleration(key=name, operator="Exists", effect="NoSchedule") for name in names]
        attributes.object = tolerating(attributes.object, wanted)
