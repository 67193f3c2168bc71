"""Tells the API of a node's CSI drivers, as upstream's nodeinfomanager does."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from wherry.api.errors import ApiError
from wherry.api.types.core import Node
from wherry.api.types.meta import ObjectMeta, OwnerReference
from wherry.api.types.storage import CSIDriver, CSINode, CSINodeDriver, CSINodeSpec, VolumeNodeResources
from wherry.client.base import Client
from wherry.client.informer import Informer
from wherry.tasks import Signal, Tasks

log = logging.getLogger(__name__)
_NODE_IDS = "csi.volume.kubernetes.io/nodeid"


class DriverInfo(NamedTuple):
    """What a driver answers to NodeGetInfo."""

    node_id: str
    most_volumes: int  # 0 is no limit.
    topology: Mapping[str, str]


Ask = Callable[[], Awaitable[DriverInfo]]  # Raises OSError.


class _Installed(NamedTuple):
    ask: Ask
    info: DriverInfo
    tasks: Tasks


class NodeInfoManager:
    def __init__(self, client: Client, tasks: Tasks, node_name: str) -> None:
        self._client = client
        self._tasks = tasks
        self._node_name = node_name
        self._installed: dict[str, _Installed] = {}
        self._writing = asyncio.Lock()  # All drivers share one list in the CSINode.

    async def install(self, name: str, ask: Ask) -> None:
        info = await ask()
        if earlier := self._installed.get(name):
            await earlier.tasks.stop()
        tasks = self._tasks.scope()
        self._installed[name] = _Installed(ask, info, tasks)
        await self._announce(name, info)
        tasks.spawn(self._keep_fresh(name, tasks), f"updates of the CSI driver {name}")

    async def uninstall(self, name: str) -> None:
        if installed := self._installed.pop(name, None):
            await installed.tasks.stop()
        await self._announce(name, None)

    async def refresh(self, name: str) -> None:
        """Ask a driver again how many volumes the node can take. A failure leaves the last answer."""
        if not (installed := self._installed.get(name)):
            return
        try:
            info = await installed.ask()
            if self._installed.get(name) is installed and info != installed.info:
                await self._announce(name, info)
                self._installed[name] = installed._replace(info=info)
        except (OSError, ApiError) as error:
            log.warning("cannot update the volume limit of the CSI driver %s: %s", name, error)

    async def _keep_fresh(self, name: str, tasks: Tasks) -> None:
        """Refresh as often as the CSIDriver's `nodeAllocatableUpdatePeriodSeconds` says, if it says so."""
        declarations = Informer(self._client, tasks, CSIDriver, fields=f"metadata.name={name}")
        changed = Signal(tasks)
        declarations.on_change(lambda _old, _new: changed.set())
        while True:
            declared = declarations.get(name)
            period = declared.spec.node_allocatable_update_period_seconds if declared else None
            if not await changed.wait(period or None):
                await self.refresh(name)

    async def _announce(self, name: str, info: DriverInfo | None) -> None:
        async with self._writing:
            node = await self._client.get(Node, self._node_name)
            ids = {driver: installed.info.node_id for driver, installed in self._installed.items()}
            labels = {**node.metadata.labels, **(info.topology if info else {})}
            annotations = {**node.metadata.annotations, _NODE_IDS: json.dumps(ids, separators=(",", ":"))}
            described = node.with_metadata(labels=labels, annotations=annotations)
            await self._client.patch_from(node, described, if_unchanged=False)
            await self._list(node, name, (_entry(name, info),) if info else ())

    async def _list(self, node: Node, name: str, entries: tuple[CSINodeDriver, ...]) -> None:
        if listing := await self._client.find(CSINode, self._node_name):
            others = tuple(driver for driver in listing.spec.drivers if driver.name != name)
            await self._client.patch_from(listing, listing.replace(spec=CSINodeSpec(drivers=others + entries)))
        else:
            owner = OwnerReference(api_version="v1", kind="Node", name=self._node_name, uid=node.metadata.uid)
            metadata = ObjectMeta(name=self._node_name, owner_references=(owner,))
            await self._client.create(CSINode(metadata=metadata, spec=CSINodeSpec(drivers=entries)))


def _entry(name: str, info: DriverInfo) -> CSINodeDriver:
    limit = VolumeNodeResources(count=min(info.most_volumes, 2**31 - 1)) if info.most_volumes else None
    return CSINodeDriver(name=name, node_id=info.node_id, topology_keys=tuple(info.topology), allocatable=limit)
