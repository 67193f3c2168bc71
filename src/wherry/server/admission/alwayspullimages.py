"""AlwaysPullImages: a pod proves its right to an image, even if another pod has brought that to the node."""

from typing import Any

from wherry.api.types.core import Pod
from wherry.kinds.podspec.members import all_containers
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes


def _has_new_images(attributes: Attributes) -> bool:
    known = {container.image for container in all_containers(attributes.old.spec)} if attributes.old else set()
    return any(container.image not in known for container in all_containers(attributes.object.spec))


class AlwaysPullImages(AdmissionPlugin):
    name = "AlwaysPullImages"
    operations = ("CREATE", "UPDATE")
    resources = ("pods", "pods/ephemeralcontainers")

    def __init__(self, _: ApiServer) -> None:
        pass

    async def mutate(self, attributes: Attributes) -> None:
        pod: Pod = attributes.object
        if not attributes.old or _has_new_images(attributes):
            pulling: dict[str, Any] = {
                field: tuple(container.replace(image_pull_policy="Always") for container in getattr(pod.spec, field))
                for field in ("init_containers", "containers", "ephemeral_containers")
            }
            attributes.object = pod.replace(spec=pod.spec.replace(**pulling))

    async def validate(self, attributes: Attributes) -> None:
        for container in all_containers(attributes.object.spec) if _has_new_images(attributes) else ():
            if container.image_pull_policy != "Always":
                raise attributes.forbidden(f"container {container.name} must have the imagePullPolicy Always")
