"""Removes unused images when the disk fills or they grow old, as upstream's image garbage collector does."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from wherry.clock import Clock
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import Cri
from wherry.kubelet.settings import MINIMUM_IMAGE_AGE_SECONDS

_MINIMUM_AGE = timedelta(seconds=MINIMUM_IMAGE_AGE_SECONDS)
_NEVER = datetime.min.replace(tzinfo=UTC)


class ImageGarbageCollector:
    def __init__(self, cri: Cri, clock: Clock, mounted: Callable[[], Iterable[str]] = tuple) -> None:
        """`mounted` names the images that pods have as volumes."""
        self._mounted = mounted
        self._cri = cri
        self._clock = clock
        self._last_used: dict[str, datetime] = {}
        self._first_seen: dict[str, datetime] = {}

    def mark_used(self, image_id: str) -> None:
        self._last_used[image_id] = self._clock.now()

    async def collect(self, wanted_bytes: int, maximum_age: timedelta = timedelta.max) -> int:
        """Remove unused images, the longest unused first, and return how many bytes they had.

        Those that have been unused for `maximum_age` go even if no bytes are wanted. One that was imported stays, as
        no registry could give it back.
        """
        now = self._clock.now()
        freed = 0
        for container in await self._cri.containers({}):
            self._last_used[container.image_id or container.image_ref] = now
        for name in set(self._mounted()):
            if mounted := await self._cri.image(name):
                self._last_used[mounted.id] = now
        spare = [image for image in await self._cri.images() if image.repo_digests and not image.pinned]
        self._first_seen = {image.id: self._first_seen.get(image.id, now) for image in spare}
        for image in sorted(spare, key=lambda image: self._last_used.get(image.id, _NEVER)):
            last_used = self._last_used.get(image.id, _NEVER)
            is_too_old = now - max(last_used, self._first_seen[image.id]) > maximum_age
            if (freed >= wanted_bytes and not is_too_old) or now - last_used < _MINIMUM_AGE:
                continue
            with suppress(RuntimeFailure):
                await self._cri.call(m.RemoveImageRequest(image=m.ImageSpec(image=image.id)), m.RemoveImageResponse)
                self._last_used.pop(image.id, None)
                freed += image.size
        return freed
