"""Lists, loads and removes one node's images, for `wherry image` and for the server that hands them round."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterable, Mapping
from pathlib import Path

import msgspec

from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import Cri
from wherry.kubelet.images import ctr
from wherry.kubelet.images.references import SANDBOX_IMAGE


class NodeImage(msgspec.Struct, frozen=True, rename="camel"):
    name: str
    id: str
    size: int
    digest: str = ""  # This and the next are known only of a containerd.
    time: float = 0  # When the name was last set.
    is_imported: bool = False


def imported_among(digests: Mapping[str, str]) -> list[str]:
    """List the imported images, given every name's digest. One that was pulled also has a name with its digest."""
    tags = [name for name in digests if "sha256:" not in name and name != SANDBOX_IMAGE]
    return sorted(tag for tag in tags if f"{tag.rpartition(':')[0]}@{digests[tag]}" not in digests)


class NodeImages:
    """Every method raises RuntimeFailure."""

    def __init__(self, cri: Cri, folder: Path) -> None:
        """An archive that is on its way in is held in `folder`."""
        self._cri, self._folder = cri, folder

    async def listed(self) -> list[NodeImage]:
        try:
            records = await ctr.records(self._cri.socket)
        except OSError:  # Another runtime has no such call.
            records = {}
        imported = set(imported_among({name: record.digest for name, record in records.items()}))
        return [
            NodeImage(name, image.id, image.size, *records.get(name, ctr.ImageRecord("", 0)), name in imported)
            for image in await self._cri.images()
            for name in image.repo_tags or image.repo_digests or ["<none>"]
        ]

    async def load(self, archive: AsyncIterable[bytes]) -> None:
        try:
            with tempfile.TemporaryFile(dir=self._folder) as file:  # Without a name, no crash can leave it behind.
                async for chunk in archive:
                    await asyncio.to_thread(file.write, chunk)
                file.flush()
                await ctr.import_archive(self._cri.socket, Path(f"/proc/{os.getpid()}/fd/{file.fileno()}"))
        except OSError as error:
            raise RuntimeFailure(f"cannot load the image: {error}") from None

    async def remove(self, name: str) -> bool:
        """Remove a name, and its image unless that has another. Returns whether the node had it."""
        if not (image := await self._cri.image(name)):
            return False
        if len(image.repo_tags) <= 1:
            await self._cri.call(m.RemoveImageRequest(image=m.ImageSpec(image=image.id)), m.RemoveImageResponse)
            return True
        try:
            await ctr.untag(self._cri.socket, name)
        except OSError as error:
            raise RuntimeFailure(f"cannot remove {name}: {error}") from None
        return True
