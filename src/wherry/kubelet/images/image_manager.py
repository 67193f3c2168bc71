"""Pulls the images that pods need, as upstream's image manager does."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext

from wherry.api.types.core import ContainerImage, Pod, Secret
from wherry.clock import Clock
from wherry.kubelet.container.runtime import RuntimeFailure, RuntimeHelper, RuntimeUnavailable
from wherry.kubelet.container.sources import Sources
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import Cri
from wherry.kubelet.images.credentials import ImageKeyring, Login, secret_credentials
from wherry.kubelet.images.image_gc import ImageGarbageCollector
from wherry.kubelet.images.pull_policy import ImageRequest, checked_repository
from wherry.kubelet.images.pull_records import PullRecords

_MOST_REPORTED = 50


class ImageManager:
    def __init__(
        self,
        cri: Cri,
        kubelet: RuntimeHelper,
        credentials: ImageKeyring,
        clock: Clock,
        gc: ImageGarbageCollector,
        records: PullRecords,
        verifies_credentials: bool,
    ) -> None:
        self._cri = cri
        self._kubelet = kubelet
        self._credentials = credentials
        self._clock = clock
        self._gc = gc
        self._records = records
        self._verifies_credentials = verifies_credentials

    async def ensure(self, pod: Pod, name: str, policy: str, sources: Sources, path: str) -> None:
        """Have an image on the node for a pod. Events about it name the field at `path`."""
        repository = checked_repository(name)
        image = await self._cri.image(name)
        is_usable = bool(image and await self._may_use(pod, image, repository, sources))

        async def pull() -> str | None:
            nonlocal image
            own = await self._own_credentials(pod, repository, sources)
            of_node, problems = await self._credentials.logins(pod, repository)
            logins = [*(Login(each, each) for each in own), *of_node]
            with self._records.pulling(repository) if any(login.proof for login in logins) else nullcontext():
                problem = await self._pull(name, repository, logins)
            image = await self._cri.image(name)
            return problem and "; ".join([*problems, problem])

        await ImageRequest(pod, name, policy, path).fulfil(
            self._kubelet.events, self._clock, pull, is_present=is_usable
        )
        if image:
            self._gc.mark_used(image.id)

    async def _may_use(self, pod: Pod, image: m.Image, repository: str, sources: Sources) -> bool:
        if not self._verifies_credentials or self._records.allows(image.id, repository, ()):
            return True
        own = await self._own_credentials(pod, repository, sources)
        return self._records.allows(image.id, repository, [*own, *await self._credentials.proofs(pod, repository)])

    async def _own_credentials(self, pod: Pod, repository: str, sources: Sources) -> list[m.AuthConfig]:
        found = []
        for reference in pod.spec.image_pull_secrets:
            try:
                if not (secret := await sources.find(Secret, reference.name)):
                    raise ValueError(f"the Secret {reference.name} does not exist")
                found += secret_credentials(secret, repository)
            except ValueError as error:
                self._kubelet.events.warn(pod, "FailedToRetrieveImagePullSecret", f"Pulling without it: {error}")
        return found

    async def _pull(self, name: str, repository: str, logins: Sequence[Login]) -> str | None:
        """Pull with each login in turn, and return what went wrong unless one works."""
        problems = []
        for credentials, proof in logins or [Login(None)]:
            try:
                request = m.PullImageRequest(image=m.ImageSpec(image=name), auth=credentials)
                await self._cri.call(request, m.PullImageResponse, timeout=None)
            except RuntimeUnavailable:
                raise
            except RuntimeFailure as failure:
                problems.append(str(failure))
                continue
            if image := await self._cri.image(name):
                await asyncio.to_thread(self._records.note_pull, image.id, repository, proof)
            return None
        return "; ".join(dict.fromkeys(problems))

    async def listed(self) -> tuple[ContainerImage, ...]:
        largest = sorted(await self._cri.images(), key=lambda image: (-image.size, image.id))[:_MOST_REPORTED]
        return tuple(ContainerImage(names=(*i.repo_digests, *i.repo_tags)[:5], size_bytes=i.size) for i in largest)
