"""What `wherry image` does on the nodes of this machine, through their runtimes, and on the others, through the API."""

import sys
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

import msgspec

from wherry.api.errors import ApiError
from wherry.api.pods import has_finished
from wherry.api.types.core import Node, Pod
from wherry.client.remote import RemoteClient
from wherry.clock import RealClock, stopwatch
from wherry.config.errors import SetupError
from wherry.datadir.directory import DataDirectory
from wherry.kinds.podspec.members import all_containers
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.cri.client import Cri
from wherry.kubelet.images.node_images import NodeImage, NodeImages
from wherry.kubelet.images.references import full_name
from wherry.localnodes import image_catalog
from wherry.localnodes.image_catalog import is_reachable, takes_images
from wherry.pki.contexts import KubeconfigError
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks

_PATIENCE_SECONDS, _SLOWEST_BYTES_A_SECOND = 60, 10**6
_BETWEEN_LOOKS = 0.25


class ClusterImages:
    def __init__(self, sockets: Mapping[str, Path], client: RemoteClient | None, tasks: Tasks) -> None:
        """`sockets` are those of this machine's nodes, by name. Only a server that runs has a `client`."""
        self._sockets, self._client, self._tasks = sockets, client, tasks

    @property
    def knows_other_nodes(self) -> bool:
        return self._client is not None

    async def local(self, node: str) -> list[NodeImage]:
        with Cri(socket := self._sockets[node]) as cri:
            return await NodeImages(cri, socket.parent).listed()

    async def _others(self) -> list[Node]:
        nodes = (await self._client.list(Node)).items if self._client else ()
        return [node for node in nodes if node.metadata.name not in self._sockets and takes_images(node)]

    async def _remote(self, node: Node) -> list[NodeImage] | None:
        if self._client and is_reachable(node):
            with suppress(ApiError):
                return msgspec.json.decode(await self._client.ask_kubelet(node, "images"), type=list[NodeImage])
        return None

    async def by_node(self) -> dict[str, list[NodeImage]]:
        """Return the images of each node that answers, and name the others."""
        found = {node: await self.local(node) for node in self._sockets}
        others = await self._others()
        for node, images in zip(others, await self._tasks.gather(map(self._remote, others)), strict=True):
            if images is None:
                print(f"Warning: node {node.metadata.name} does not answer, and is left out.", file=sys.stderr)
            else:
                found[node.metadata.name] = images
        return found

    async def share(self, names: Collection[str]) -> None:
        """Enter what this machine has imported in the catalog, and wait for the other nodes to have these images."""
        if not self._client:
            return
        own = await self.local(next(iter(self._sockets)))
        await image_catalog.change(self._client, lambda catalog: image_catalog.with_imported(catalog, own))
        wanted = [image for image in own if image.name in names]
        deadline = stopwatch() + _PATIENCE_SECONDS
        for node in await self._others():
            deadline += sum(image.size for image in wanted) / _SLOWEST_BYTES_A_SECOND
            await self._wait_for(node, {(image.name, image.id) for image in wanted}, deadline)

    async def _wait_for(self, node: Node, wanted: set[tuple[str, str]], deadline: float) -> None:
        name = node.metadata.name
        while (images := await self._remote(node)) is not None and stopwatch() < deadline:
            if wanted <= {(image.name, image.id) for image in images}:
                print(f"Node {name} has it.", flush=True)
                return
            await self._tasks.sleep(_BETWEEN_LOOKS)
        why = (
            "does not answer, and gets it when it is back" if images is None else "still lacks it. See the server's log"
        )
        print(f"Warning: node {name} {why}.", file=sys.stderr)

    async def users(self, names: Collection[str]) -> list[Pod]:
        pods = (await self._client.list(Pod)).items if self._client else ()
        return [
            pod
            for pod in pods
            if not has_finished(pod) and any(full_name(each.image) in names for each in all_containers(pod.spec))
        ]

    async def remove(self, names: Sequence[str]) -> None:
        if self._client:
            own, now = await self.local(next(iter(self._sockets))), RealClock().now().timestamp()
            await image_catalog.change(
                self._client,
                lambda catalog: image_catalog.without(image_catalog.with_imported(catalog, own), names, now),
            )
        for name in names:
            for socket in self._sockets.values():
                with Cri(socket) as cri:
                    await NodeImages(cri, socket.parent).remove(name)
            for node in filter(is_reachable, await self._others()):
                assert self._client
                try:
                    await self._client.ask_kubelet(node, "images", "DELETE", name=name)
                except ApiError as error:
                    print(f"Warning: node {node.metadata.name} still has {name}: {error}", file=sys.stderr)


@asynccontextmanager
async def opened(directory: DataDirectory, sockets: Mapping[str, Path]) -> AsyncIterator[ClusterImages]:
    """Yield the cluster's images. A failure in the block becomes a SetupError."""
    tasks = Tasks(RealClock())
    try:
        if directory.is_running() and directory.kubeconfig.exists() and not directory.existing_settings().joined:
            async with aclosing(RemoteClient.of(Kubeconfig.read(directory.kubeconfig), tasks)) as client:
                yield ClusterImages(sockets, client, tasks)
        else:
            yield ClusterImages(sockets, None, tasks)
    except RuntimeFailure as failure:
        raise SetupError(f"{failure}. Check that the cluster runs, with `wherry status`") from None
    except (ApiError, KubeconfigError) as error:
        raise SetupError(f"the other nodes cannot be reached: {error}") from None
