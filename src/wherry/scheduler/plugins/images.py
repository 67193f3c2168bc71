"""Upstream's ImageLocality: a node that already has a pod's images is the better for their size."""

from collections.abc import Sequence

from wherry.api.types.core import Pod
from wherry.scheduler.fleet import Berth
from wherry.scheduler.plugins.base import Plugin, View

_LEAST_BYTES, _MOST_BYTES_A_CONTAINER = 23 * 2**20, 1000 * 2**20


def _tagged(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def _images(pod: Pod) -> list[str]:
    return [_tagged(container.image) for container in (*pod.spec.init_containers, *pod.spec.containers)]


class ImageLocality(Plugin):
    @classmethod
    def concerns(cls, pod: Pod, view: View) -> bool:
        holders = view.fleet.image_holders
        return bool(holders) and any(image in holders for image in _images(pod))

    def scores(self, berths: Sequence[Berth]) -> list[float]:
        """An image counts by the share of nodes that have it, so that pods do not all follow the first."""
        fleet, images = self.view.fleet, _images(self.pod)
        span = _MOST_BYTES_A_CONTAINER * len(images) - _LEAST_BYTES
        scores = []
        for berth in berths:
            held = sum(berth.images.get(image, 0) * fleet.image_holders[image] for image in images) / len(fleet.berths)
            scores.append(min(max(held - _LEAST_BYTES, 0) / span, 1))
        return scores
