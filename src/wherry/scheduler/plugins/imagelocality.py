"""Prefers the nodes that already have a pod's images, by the size of those images."""

from collections.abc import Sequence

from wherry.api.types.core import Pod
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Handle, Plugin

_LEAST_BYTES = 23 * 2**20
_MOST_BYTES_A_CONTAINER = 1000 * 2**20


def _tagged(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def _images(pod: Pod) -> list[str]:
    return [_tagged(container.image) for container in (*pod.spec.init_containers, *pod.spec.containers)]


class ImageLocality(Plugin):
    @classmethod
    def applies_to(cls, pod: Pod, handle: Handle) -> bool:
        holders = handle.cache.image_holders
        return bool(holders) and any(image in holders for image in _images(pod))

    def score(self, node_infos: Sequence[NodeInfo]) -> list[float]:
        """Weigh each image by the share of nodes that have it, so that pods do not all follow the first."""
        cache = self.handle.cache
        images = _images(self.pod)
        span = _MOST_BYTES_A_CONTAINER * len(images) - _LEAST_BYTES
        scores = []
        for node_info in node_infos:
            held = sum(node_info.images.get(image, 0) * cache.image_holders[image] for image in images) / len(
                cache.node_infos
            )
            scores.append(min(max(held - _LEAST_BYTES, 0) / span, 1))
        return scores
