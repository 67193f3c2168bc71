"""Decides whether an image is pulled, and tells of it in events. Every runtime goes through here."""

from collections.abc import Awaitable, Callable

from wherry.api.types.core import Pod
from wherry.client.events import EventRecorder
from wherry.clock import Clock
from wherry.frozen import Frozen
from wherry.kubelet.container.state import SyncError
from wherry.kubelet.images.references import repository_of


def checked_repository(name: str) -> str:
    """Return an image's repository. Raises SyncError if the text is no image's name."""
    if repository := repository_of(name):
        return repository
    raise SyncError("InspectFailed", f'"{name}" is not an image\'s name', "InvalidImageName", awaits_change=True)


class ImageRequest(Frozen):
    pod: Pod
    name: str
    policy: str
    path: str  # The field that events about it name.

    async def fulfil(
        self, events: EventRecorder, clock: Clock, pull: Callable[[], Awaitable[str | None]], *, is_present: bool
    ) -> None:
        """Pull the image if the policy says so. `pull` returns what went wrong, if anything did. Raises SyncError."""
        pod, name, path = self.pod, self.name, self.path
        if is_present and self.policy != "Always":
            events.note(pod, "Pulled", f'Container image "{name}" already present on machine', path)
            return
        if self.policy == "Never":
            message = f'Container image "{name}" is not present with pull policy of Never'
            raise SyncError("ErrImageNeverPull", f"{message}: `wherry image import` loads it", "ErrImageNeverPull")
        events.note(pod, "Pulling", f'Pulling image "{name}"', path)
        began = clock.now()
        if problem := await pull():
            hint = ". The node has it: set imagePullPolicy to IfNotPresent to use that copy" if is_present else ""
            raise SyncError("Failed", f'Failed to pull image "{name}": {problem}{hint}', "ErrImagePull")
        seconds = (clock.now() - began).total_seconds()
        events.note(pod, "Pulled", f'Successfully pulled image "{name}" in {seconds:.3f}s', path)
