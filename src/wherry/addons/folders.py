"""A real node's side of local-path: it makes and removes the folders of the volumes that are on it."""

import asyncio
from pathlib import Path

from wherry.addons.localpath import is_to_be_deleted
from wherry.api.types.core import Node, PersistentVolume
from wherry.client.base import Client
from wherry.client.context import Context
from wherry.client.queue import WorkQueue
from wherry.files import sync_folder
from wherry.host.mounts import remove_tree
from wherry.placement.localpath import CLEARED, CREATED, ROOT, is_pending, is_provisioned, node_of


class Folders:
    def __init__(self, context: Context, own_client: Client, node: str, root: Path) -> None:
        self._client = own_client
        self._node = node
        self._root = root
        self._volumes = context.informers[PersistentVolume]
        self._done: dict[str, str] = {}  # By volume, the annotation of the Node that lists it.
        self._work = WorkQueue(context.tasks, "folders of local volumes", self._sync)
        self._reports = WorkQueue(context.tasks, "report of local volumes", self._report)
        self._volumes.on_change(self._changed)

    def _changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if (volume := new or old) and is_provisioned(volume) and node_of(volume) == self._node:
            self._work.add(volume.metadata.name)

    async def _sync(self, name: str) -> None:
        """Make or remove a volume's folder.

        It goes by the volume's name and never by its path, which anyone who can write volumes could point elsewhere.
        """
        volume = self._volumes.get(name)
        reported = self._done.get(name)
        if volume and is_to_be_deleted(volume):
            await asyncio.to_thread(remove_tree, self._root / name)
            self._done[name] = CLEARED
        elif volume and is_pending(volume):
            await asyncio.to_thread(_make_folder, self._root / name)
            self._done[name] = CREATED
        else:
            self._done.pop(name, None)
        if reported != self._done.get(name):
            self._reports.add(None)

    async def announce(self) -> None:
        await self._report(None)

    async def _report(self, _: None) -> None:
        node = await self._client.find(Node, self._node)
        if not node:
            return
        notes = {**node.metadata.annotations, ROOT: str(self._root)}
        for annotation in (CREATED, CLEARED):
            notes.pop(annotation, None)
            if names := sorted(name for name, done in self._done.items() if done == annotation):
                notes[annotation] = ",".join(names)
        await self._client.patch_from(node, node.with_metadata(annotations=notes), if_unchanged=False)


def _make_folder(folder: Path) -> None:
    folder.parent.mkdir(0o700, exist_ok=True)
    if not folder.exists():
        folder.mkdir()
        folder.chmod(0o777)  # For a container of any user. On the machine, its parent keeps others out.
    for made in (folder, folder.parent):
        sync_folder(made)  # It is never made again.
