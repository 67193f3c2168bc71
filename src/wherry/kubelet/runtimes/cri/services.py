"""The parts of a real node that all of its pods share."""

from pathlib import Path

from wherry.api.types.core import Service
from wherry.client.base import Client
from wherry.client.informer import Informer
from wherry.frozen import Frozen
from wherry.host.cgroups import Cgroups
from wherry.kubelet.layout import Layout
from wherry.kubelet.plugins.csi import CsiDrivers
from wherry.kubelet.plugins.devices import Devices
from wherry.kubelet.runtimes.base import Agent, PodNetwork
from wherry.kubelet.runtimes.cri.client import Cri
from wherry.kubelet.runtimes.cri.images import Images
from wherry.kubelet.runtimes.cri.security import Abilities
from wherry.kubelet.settings import NodeSettings
from wherry.tasks import Tasks


class NodeServices(Frozen, kw_only=True):
    agent: Agent
    client: Client
    tasks: Tasks
    settings: NodeSettings
    layout: Layout
    ip: str
    network: PodNetwork
    cri: Cri
    runtime_name: str
    abilities: Abilities
    cgroups: Cgroups
    images: Images
    image_folder: Path
    services: Informer[Service]
    csi: CsiDrivers
    devices: Devices
