"""AlwaysPullImages: a pod proves its right to an image, even if another pod has brought that to the node."""

from typing import Any

from wherry.api.types.core import Pod
from wherry.kinds.podspec.members import all_containers
from wherry.server.admission.chain import Attempt, Plugin
from wherry.server.api import ApiServer


def _has_new_images(attempt: Attempt) -> bool:
    known = {container.image for container in all_containers(attempt.old.spec)} if attempt.old else set()
    return any(container.image not in known for container in all_containers(attempt.object.spec))


class AlwaysPullImages(Plugin):
    name = "AlwaysPullImages"
    operations = ("CREATE", "UPDATE")
    resources = ("pods", "pods/ephemeralcontainers")

    def __init__(self, _: ApiServer) -> None:
        pass

    async def mutate(self, attempt: Attempt) -> None:
        pod: Pod = attempt.object
        if not attempt.old or _has_new_images(attempt):
            pulling: dict[str, Any] = {
                field: tuple(container.replace(image_pull_policy="Always") for container in getattr(pod.spec, field))
                for field in ("init_containers", "containers", "ephemeral_containers")
            }
            attempt.object = pod.replace(spec=pod.spec.replace(**pulling))

    async def validate(self, attempt: Attempt) -> None:
        for container in all_containers(attempt.object.spec) if _has_new_images(attempt) else ():
            if container.image_pull_policy != "Always":
                raise attempt.forbidden(f"container {container.name} must have the imagePullPolicy Always")
