"""A real node's side of local-path: it makes and removes the folders of the volumes that are on it.

A node may not write volumes, so it speaks through annotations of its Node.
"""

import asyncio
from pathlib import Path

from wherry.addons.localpath import CLEARED, HOLDER, ROOT, is_doomed, is_ours
from wherry.api.types.core import Node, PersistentVolume
from wherry.client.base import Client
from wherry.client.context import Context
from wherry.client.queue import WorkQueue
from wherry.host.mounts import remove_tree


class Folders:
    def __init__(self, context: Context, own_client: Client, node: str, root: Path) -> None:
        self._client, self._node, self._root = own_client, node, root
        self._volumes = context.informers[PersistentVolume]
        self._cleared: set[str] = set()
        self._work = WorkQueue(context.tasks, "folders of local volumes", self._tend)
        self._reports = WorkQueue(context.tasks, "report of local volumes", self._report)
        self._volumes.on_change(self._changed)

    def _changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if (volume := new or old) and is_ours(volume) and volume.metadata.annotations.get(HOLDER) == self._node:
            self._work.add(volume.metadata.name)

    async def _tend(self, name: str) -> None:
        """By its name and never by its path, which anyone who can write volumes could point elsewhere."""
        volume, was_cleared = self._volumes.get(name), name in self._cleared
        self._cleared.discard(name)
        if volume and is_doomed(volume):
            await asyncio.to_thread(remove_tree, self._root / name)
            self._cleared.add(name)
        elif volume and volume.status.phase in ("", "Pending", "Available", "Bound") and not volume.is_terminating:
            _make_folder(self._root / name)
        if was_cleared != (name in self._cleared):
            self._reports.add(None)

    async def announce(self) -> None:
        await self._report(None)

    async def _report(self, _: None) -> None:
        if node := await self._client.find(Node, self._node):
            notes = {name: value for name, value in node.metadata.annotations.items() if name != CLEARED}
            notes |= {ROOT: str(self._root)} | ({CLEARED: ",".join(sorted(self._cleared))} if self._cleared else {})
            await self._client.change(node, node.with_metadata(annotations=notes), if_unchanged=False)


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        folder.parent.mkdir(0o700, exist_ok=True)
        folder.mkdir()
        folder.chmod(0o777)  # For a container of any user. On the machine, its parent keeps others out.
