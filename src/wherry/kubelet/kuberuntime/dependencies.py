"""The parts of a real node that all of its pods share."""

from pathlib import Path

from wherry.api.level import ApiLevel
from wherry.api.types.core import Service
from wherry.client.informer import Informer
from wherry.frozen import Frozen
from wherry.host.cgroups import Cgroups
from wherry.kubelet.container.runtime import PodNetwork, RuntimeHelper
from wherry.kubelet.cri.client import Cri
from wherry.kubelet.images.image_gc import ImageGarbageCollector
from wherry.kubelet.images.image_manager import ImageManager
from wherry.kubelet.kuberuntime.security import HostFeatures
from wherry.kubelet.layout import Layout
from wherry.kubelet.plugins.claim_manager import ClaimManager
from wherry.kubelet.plugins.device_manager import DeviceManager
from wherry.kubelet.settings import NodeSettings
from wherry.kubelet.volumes.pod_folder import VolumeHost
from wherry.tasks import Tasks


class Dependencies(Frozen, kw_only=True):
    kubelet: RuntimeHelper
    level: ApiLevel
    tasks: Tasks
    settings: NodeSettings
    layout: Layout
    ips: tuple[str, ...]
    network: PodNetwork
    cri: Cri
    runtime_name: str
    features: HostFeatures
    cgroups: Cgroups
    images: ImageManager
    image_gc: ImageGarbageCollector
    image_folder: Path
    services: Informer[Service]
    volume_host: VolumeHost
    devices: DeviceManager
    claims: ClaimManager
