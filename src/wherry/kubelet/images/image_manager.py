"""Pulls the images that pods need, as upstream's image manager does."""

from collections.abc import Sequence

from wherry.api.types.core import ContainerImage, Pod, Secret
from wherry.clock import Clock
from wherry.kubelet.container.runtime import RuntimeFailure, RuntimeHelper, RuntimeUnavailable
from wherry.kubelet.container.sources import Sources
from wherry.kubelet.container.state import AnyContainer, SyncError, field_path
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import Cri
from wherry.kubelet.images.credentials import ImageKeyring, secret_credentials
from wherry.kubelet.images.image_gc import ImageGarbageCollector
from wherry.kubelet.images.references import repository_of

_MOST_REPORTED = 50


class ImageManager:
    def __init__(
        self, cri: Cri, kubelet: RuntimeHelper, credentials: ImageKeyring, clock: Clock, gc: ImageGarbageCollector
    ) -> None:
        self._cri = cri
        self._kubelet = kubelet
        self._credentials = credentials
        self._clock = clock
        self._gc = gc

    async def ensure(self, pod: Pod, container: AnyContainer, sources: Sources) -> None:
        name = container.image
        policy = container.image_pull_policy
        path = field_path(pod, container.name)
        repository = repository_of(name)
        if not repository:
            raise SyncError(
                "InspectFailed", f'"{name}" is not an image\'s name', "InvalidImageName", awaits_change=True
            )
        image = await self._cri.image(name)
        if image and policy != "Always":
            self._kubelet.events.note(pod, "Pulled", f'Container image "{name}" already present on machine', path)
        elif policy == "Never":
            message = f'Container image "{name}" is not present with pull policy of Never'
            raise SyncError("ErrImageNeverPull", f"{message}: `wherry image import` loads it", "ErrImageNeverPull")
        else:
            self._kubelet.events.note(pod, "Pulling", f'Pulling image "{name}"', path)
            began = self._clock.now()
            if problem := await self._pull(name, await self._candidates(pod, repository, sources)):
                hint = ". The node has it: set imagePullPolicy to IfNotPresent to use that copy" if image else ""
                raise SyncError("Failed", f'Failed to pull image "{name}": {problem}{hint}', "ErrImagePull")
            seconds = (self._clock.now() - began).total_seconds()
            image = await self._cri.image(name)
            self._kubelet.events.note(pod, "Pulled", f'Successfully pulled image "{name}" in {seconds:.3f}s', path)
        if image:
            self._gc.mark_used(image.id)

    async def _candidates(self, pod: Pod, repository: str, sources: Sources) -> list[m.AuthConfig]:
        found = []
        for reference in pod.spec.image_pull_secrets:
            try:
                if not (secret := await sources.find(Secret, reference.name)):
                    raise ValueError(f"the Secret {reference.name} does not exist")
                found += secret_credentials(secret, repository)
            except ValueError as error:
                self._kubelet.events.warn(pod, "FailedToRetrieveImagePullSecret", f"Pulling without it: {error}")
        return found + [credentials async for credentials in self._credentials.of(repository)]

    async def _pull(self, name: str, candidates: Sequence[m.AuthConfig | None]) -> str | None:
        """Pull with each credential in turn, and return what went wrong unless one works."""
        problems = []
        for credentials in candidates or [None]:
            try:
                request = m.PullImageRequest(image=m.ImageSpec(image=name), auth=credentials)
                await self._cri.call(request, m.PullImageResponse, timeout=None)
                return None
            except RuntimeUnavailable:
                raise
            except RuntimeFailure as failure:
                problems.append(str(failure))
        return "; ".join(dict.fromkeys(problems))

    async def listed(self) -> tuple[ContainerImage, ...]:
        largest = sorted(await self._cri.images(), key=lambda image: (-image.size, image.id))[:_MOST_REPORTED]
        return tuple(ContainerImage(names=(*i.repo_digests, *i.repo_tags)[:5], size_bytes=i.size) for i in largest)
