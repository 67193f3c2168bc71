"""Brings the images in a cluster's catalog from a server's first node to every other node."""

import asyncio
import logging
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec

from wherry.api.errors import ApiError
from wherry.api.types.core import ConfigMap, Node
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.environment import Environment
from wherry.client.queue import WorkQueue
from wherry.datadir.directory import DataDirectory
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri.client import Cri
from wherry.kubelet.images import ctr
from wherry.kubelet.images.node_images import NodeImage, NodeImages
from wherry.kubelet.runtimes.containerd import socket_of
from wherry.localnodes import image_catalog
from wherry.localnodes.image_catalog import NAME, NAMESPACE, catalog_in, is_reachable, takes_images, with_imported

log = logging.getLogger(__name__)
_TRANSFER_SECONDS = 3600
_OWN = ""  # In the queue, it stands for entering the server's own images.


def start(plane: ControlPlane, directory: DataDirectory) -> None:
    def left_out() -> Collection[str]:
        """Name the nodes that have no port to take images at, and those that the local provider fills itself."""
        return {*plane.nodes.kubelets, *plane.nodes.machines().names()}

    socket = socket_of(directory.node, plane.settings.runtime_endpoint or None)
    ImageDistributor(plane.environment, socket, directory.node, left_out)


class ImageDistributor:
    def __init__(
        self, environment: Environment, socket: Path, folder: Path, left_out: Callable[[], Collection[str]]
    ) -> None:
        """Start to hand images round. `socket` is that of the first node's runtime, and `folder` holds an archive."""
        self._environment, self._socket, self._folder, self._left_out = environment, socket, folder, left_out
        self._nodes, self._holders = environment.informers[Node], environment.informers[ConfigMap]
        self._queue = WorkQueue(environment.component_tasks, "imported images", self._work, workers=2)
        self._queue.add(_OWN)
        self._nodes.on_change(self._node_changed)
        self._holders.on_change(self._holder_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and is_reachable(new) and not (old and is_reachable(old)):
            self._queue.add(new.metadata.name)

    def _holder_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        if new and new.key == (NAMESPACE, NAME):
            for node in self._nodes:
                self._queue.add(node.metadata.name)

    async def _own_images(self) -> list[NodeImage]:
        with Cri(self._socket) as cri:
            return await NodeImages(cri, self._folder).listed()

    async def _work(self, name: str) -> None:
        try:
            if name == _OWN:
                own = await self._own_images()
                await image_catalog.change(self._environment.client, lambda catalog: with_imported(catalog, own))
            elif (node := self._nodes.get(name)) and is_reachable(node) and takes_images(node):
                await self._update(node)
        except (RuntimeFailure, OSError) as error:
            raise ApiError(503, str(error)) from None

    async def _update(self, node: Node) -> None:
        catalog = catalog_in(self._holders.get(NAME, NAMESPACE))
        if not catalog or node.metadata.name in self._left_out():
            return
        kubelet = self._environment.kubelet_client
        listed = msgspec.json.decode(await kubelet.call(node, "GET", "/images"), type=list[NodeImage])
        held = {image.name: image for image in listed}
        own = {image.name: image.digest for image in await self._own_images()}
        for name, entry in catalog.items():
            if entry.removes(held.get(name)):
                await kubelet.call(node, "DELETE", "/images", query={"name": name})
            elif entry.is_needed_by(held.get(name)) and own.get(name) == entry.digest:  # Or another server has it.
                with tempfile.TemporaryFile(dir=self._folder) as archive:
                    await asyncio.to_thread(ctr.export, self._socket, [name], archive)
                    archive.seek(0)
                    await kubelet.call(node, "POST", "/images", body=archive, seconds=_TRANSFER_SECONDS)
                log.info("node %s now has the image %s", node.metadata.name, name)
