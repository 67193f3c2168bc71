"""A node whose pods really run, on any runtime that speaks CRI."""

import os
import platform
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from wherry.api.quantity import Quantity
from wherry.api.types.core import (
    NodeFeatures,
    NodeRuntimeHandler,
    NodeRuntimeHandlerFeatures,
    NodeSystemInfo,
    Pod,
    Service,
)
from wherry.api.types.meta import ObjectMeta
from wherry.api.values import Json
from wherry.client.context import Context
from wherry.frozen import replace
from wherry.host import facts, mounts
from wherry.host.profile import HostProfile
from wherry.kubelet.container.runtime import (
    MachineInfo,
    PodNetwork,
    Runtime,
    RuntimeFailure,
    RuntimeHelper,
    RuntimePod,
)
from wherry.kubelet.container.sources import Sources
from wherry.kubelet.container.state import PodFailure, containers_of
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import OWNER, Cri
from wherry.kubelet.images import ctr
from wherry.kubelet.images.credentials import ImageKeyring
from wherry.kubelet.images.image_gc import ImageGarbageCollector
from wherry.kubelet.images.image_manager import ImageManager
from wherry.kubelet.images.node_images import NodeImages
from wherry.kubelet.images.pull_records import PullRecords
from wherry.kubelet.kuberuntime import termination
from wherry.kubelet.kuberuntime.cgroup_driver import cgroups_of
from wherry.kubelet.kuberuntime.dependencies import Dependencies
from wherry.kubelet.kuberuntime.node_ip import addresses_of
from wherry.kubelet.kuberuntime.pod import CriPod
from wherry.kubelet.kuberuntime.resource_monitor import ResourceMonitor
from wherry.kubelet.kuberuntime.security import HostFeatures, unsupported, wants_selinux
from wherry.kubelet.kuberuntime.shutdown import stop_pods
from wherry.kubelet.kuberuntime.stats_provider import StatsProvider
from wherry.kubelet.layout import Layout
from wherry.kubelet.plugins.claim_manager import ClaimManager
from wherry.kubelet.plugins.csi import CsiDrivers
from wherry.kubelet.plugins.device_manager import DeviceManager
from wherry.kubelet.plugins.plugin_manager import PluginHandler, PluginManager
from wherry.kubelet.plugins.pod_resources import PodResources
from wherry.kubelet.problem_detector import KERNEL_RULES, RUNTIME_RULES, ProblemDetector
from wherry.kubelet.settings import NodeSettings
from wherry.kubelet.volumes.flex import FlexDrivers
from wherry.kubelet.volumes.luns import Luns
from wherry.kubelet.volumes.mounter import Disks
from wherry.kubelet.volumes.pod_folder import VolumeHost
from wherry.kubelet.volumes.reservations import Reservations
from wherry.kubelet.volumes.volume_manager import unknown_volumes
from wherry.tasks import Tasks


class CriRuntime(Runtime):
    """The runtime of a real node.

    `open` finds what could keep the node from starting, and `attach` then sets its parts going.
    """

    is_simulated = False

    def __init__(
        self, context: Context, tasks: Tasks, settings: NodeSettings, layout: Layout, cri: Cri, network: PodNetwork
    ) -> None:
        self._context = context
        self._tasks = tasks
        self._settings = settings
        self._layout = layout
        self._cri = cri
        self._credentials = ImageKeyring(settings, context.client, context.clock)
        self._pods: dict[str, CriPod] = {}
        self._ips = addresses_of(settings)
        self._network = network
        _make_folders(layout, settings)

    async def open(self, *, has_selinux: bool) -> None:
        self._version = await self._cri.call(m.VersionRequest(), m.VersionResponse)
        status = await self._cri.call(m.StatusRequest(verbose=True), m.StatusResponse)
        self._cgroups = await cgroups_of(self._cri, status)
        profile = HostProfile.current()
        self._features = HostFeatures(
            profile=profile,
            apparmor=facts.first_line("/sys/module/apparmor/parameters/enabled") == "Y" and not profile.is_rootless,
            selinux=has_selinux,
            cdi=_applies_cdi(self._version),
            strict_groups=bool(status.features and status.features.supplemental_groups_policy),
            handlers={each.name: each.features or m.RuntimeHandlerFeatures() for each in status.runtime_handlers},
        )
        disks = (await self._cri.call(m.ImageFsInfoRequest(), m.ImageFsInfoResponse)).image_filesystems
        self._image_folder = _first_present(
            [*(d.fs_id.mountpoint for d in disks if d.fs_id), str(self._layout.directory)]
        )
        sandboxes = await self._cri.sandboxes({OWNER: self._layout.name})
        self._left_behind = dict.fromkeys(os.listdir(self._layout.pods), ObjectMeta())  # noqa: PTH208
        for known in filter(None, (sandbox.metadata for sandbox in sandboxes)):
            self._left_behind[known.uid] = ObjectMeta(name=known.name, namespace=known.namespace)

    async def attach(self, kubelet: RuntimeHelper) -> Sequence[Pod]:
        settings = self._settings
        layout = self._layout
        tasks = self._tasks
        client = self._context.client
        image_gc = ImageGarbageCollector(self._cri, tasks.clock, partial(_image_volumes, kubelet))
        level = self._context.level
        verifies = (
            level.has("KubeletEnsureSecretPulledImages")
            and settings.image_pull_credentials_verification_policy != "NeverVerify"
        )
        records = PullRecords(layout.directory / "pulls", _open_repositories(settings))
        csi = CsiDrivers(client, tasks, kubelet, settings.name, layout)
        disks = Disks()
        node = self._node = Dependencies(
            kubelet=kubelet,
            level=level,
            tasks=tasks,
            settings=settings,
            layout=layout,
            ips=self._ips,
            network=self._network,
            cri=self._cri,
            runtime_name=self._version.runtime_name,
            features=self._features,
            cgroups=self._cgroups,
            images=ImageManager(self._cri, kubelet, self._credentials, tasks.clock, image_gc, records, verifies),
            image_gc=image_gc,
            image_folder=self._image_folder,
            services=self._context.informers[Service],
            volume_host=VolumeHost(
                kubelet=kubelet,
                client=client,
                clock=tasks.clock,
                metrics=tasks.metrics,
                settings=settings,
                csi=csi,
                disks=disks,
                flex=FlexDrivers(settings.volume_plugin_dir, layout.kubelet, settings.name, disks),
                reservations=Reservations(kubelet, layout.pods),
                luns=Luns(tasks, kubelet, layout.directory / "luns.json"),
                has_selinux=self._features.selinux,
                mount_image=self._image_mounter(),
            ),
            devices=DeviceManager(tasks, kubelet, layout.kubelet / "device-plugins"),
            claims=ClaimManager(self._context, tasks, kubelet, settings.name, layout.directory / "claims.json"),
        )
        _serve_plugins(node)
        self._stats_provider = StatsProvider(node, self._pods)
        self._monitor = ResourceMonitor(node, self._pods, self._stats_provider)
        self._unchanging = self._describe()
        self._problems = ProblemDetector(kubelet, tasks, settings.name)
        self._problems.watch(Path(settings.kernel_log), KERNEL_RULES)
        self._problems.watch(layout.containerd / "containerd.log", RUNTIME_RULES)
        tasks.spawn(self._monitor.run(), f"housekeeping of {settings.name}")
        if settings.static_pod_path:
            from wherry.kubelet.static_pods import follow_static_pods

            tasks.spawn(
                follow_static_pods(Path(settings.static_pod_path), settings.name, kubelet, tasks), "static pods"
            )
        left = self._left_behind.items()
        return [termination.recorded(layout, metadata.replace(uid=uid)) for uid, metadata in left]

    def _image_mounter(self) -> Callable[[str, Path], Awaitable[None]] | None:
        """Return how to mount an image for containerd, whose CRI cannot before 2.1, and then ignores a `subPath`."""
        if self._version.runtime_name != "containerd":
            return None
        return partial(ctr.mount, self._cri.socket, snapshotter=ctr.snapshotter(self._image_folder))

    def _describe(self) -> MachineInfo:
        huge_pages = {size: Quantity.of(size * count, "binary") for size, count in facts.huge_pages().items()}
        withheld = self._monitor.eviction.withheld()
        withheld["memory"] = sum(huge_pages.values(), withheld.get("memory", Quantity.of(0, "binary")))
        return MachineInfo(
            ips=self._ips,
            capacity={
                "cpu": Quantity.of(len(os.sched_getaffinity(0))),
                "memory": Quantity.of(facts.memory()["MemTotal"], "binary"),
                "ephemeral-storage": Quantity.of(facts.disk(self._layout.kubelet).capacity, "binary"),
                **{f"hugepages-{Quantity.of(size, 'binary')}": amount for size, amount in huge_pages.items()},
            },
            withheld=withheld,
            runtime_handlers=tuple(_runtime_handler(*each) for each in sorted(self._features.handlers.items())),
            features=NodeFeatures(supplemental_groups_policy=self._features.strict_groups),
            info=NodeSystemInfo(
                machine_id=facts.first_line("/etc/machine-id"),
                system_uuid=facts.first_line("/sys/class/dmi/id/product_uuid"),
                boot_id=facts.first_line("/proc/sys/kernel/random/boot_id"),
                kernel_version=platform.release(),
                os_image=facts.distribution(),
                container_runtime_version=f"{self._version.runtime_name}://{self._version.runtime_version.lstrip('v')}",
                kubelet_version=self._context.level.kubelet_version,
                operating_system="linux",
                architecture=facts.architecture(),
            ),
        )

    def machine(self) -> MachineInfo:
        base = self._unchanging
        devices = self._node.devices
        return replace(
            base,
            capacity={**base.capacity, **devices.capacity()},
            withheld={**base.withheld, **devices.unhealthy()},
            conditions=(*self._monitor.conditions, *self._problems.conditions.values()),
            images=self._monitor.images,
            volumes_in_use=self._node.volume_host.in_use(),
        )

    def pod(self, pod: Pod, sources: Sources) -> RuntimePod:
        uid = pod.metadata.uid
        self._pods[uid] = CriPod(self._node, pod, sources, partial(self._pods.pop, uid, None))
        return self._pods[uid]

    def refusal(self, pod: Pod) -> PodFailure | None:
        for setting in _ignored(pod, self._features):
            self._node.kubelet.events.warn(pod, "SettingIgnored", f"wherry runs the pod without its {setting}")
        return next(unsupported(pod, self._settings, self._features), None) or next(unknown_volumes(pod), None)

    async def stop_pods(self, report: Callable[[str], object]) -> None:
        await stop_pods(self._cri, self._layout, self._tasks, report)

    def images(self) -> NodeImages:
        return NodeImages(self._cri, self._layout.directory)

    async def metrics(self) -> Sequence[str]:
        return await self._stats_provider.volume_metrics()

    async def cadvisor(self) -> Sequence[str]:
        return await self._stats_provider.cadvisor()

    async def summary(self) -> Json:
        return await self._stats_provider.summary()


def _serve_plugins(node: Dependencies) -> None:
    handlers: dict[str, PluginHandler] = {
        "CSIPlugin": node.volume_host.csi,
        "DevicePlugin": node.devices,
        "DRAPlugin": node.claims.drivers,
    }
    PluginManager(node.tasks, node.layout.kubelet / "plugins_registry", handlers)
    lister = PodResources(node.kubelet, node.devices, node.claims)
    node.tasks.spawn(lister.serve(node.layout.kubelet / "pod-resources/kubelet.sock", node.tasks), "pod resources API")


def _open_repositories(settings: NodeSettings) -> Sequence[str]:
    """Return the repositories whose imported images any pod may use."""
    by_policy = {"AlwaysVerify": (), "NeverVerifyAllowlistedImages": settings.preloaded_images_allowlist}
    return by_policy.get(settings.image_pull_credentials_verification_policy, ("*",))


def _applies_cdi(version: m.VersionResponse) -> bool:
    numbers = tuple(map(int, re.findall(r"\d+", version.runtime_version)[:3]))
    return version.runtime_name != "containerd" or numbers >= (1, 7, 2)


def _runtime_handler(name: str, features: m.RuntimeHandlerFeatures) -> NodeRuntimeHandler:
    shown = NodeRuntimeHandlerFeatures(
        recursive_read_only_mounts=features.recursive_read_only_mounts, user_namespaces=features.user_namespaces
    )
    return NodeRuntimeHandler(name=name, features=shown)


def _image_volumes(kubelet: RuntimeHelper) -> list[str]:
    return [volume.image.reference for pod in kubelet.active_pods() for volume in pod.spec.volumes if volume.image]


def _ignored(pod: Pod, features: HostFeatures) -> Iterator[str]:
    if wants_selinux(pod) and not features.selinux:  # Kubernetes' conformance tests need such a pod to run.
        yield "seLinuxOptions, as SELinux confines no container on this host"
    if (why := features.profile.why_no_cgroups) and _has_limits(pod):
        yield f"limits of CPU and memory: {why}"
    for container in containers_of(pod):
        if container.lifecycle and container.lifecycle.stop_signal:
            yield f"stopSignal for {container.name}"


def _has_limits(pod: Pod) -> bool:
    resources = [*filter(None, [pod.spec.resources]), *(container.resources for container in containers_of(pod))]
    return any(name in each.limits for each in resources for name in ("cpu", "memory"))


def _make_folders(layout: Layout, settings: NodeSettings) -> None:
    layout.directory.mkdir(0o700, parents=True, exist_ok=True)
    link = layout.directory / "kubelet"
    if settings.kubelet_dir and not link.is_symlink() and not link.exists():
        if any(Path(settings.kubelet_dir).glob("pods/*")):
            raise RuntimeFailure(f"{settings.kubelet_dir} holds another node's pods. Choose another kubelet-dir")
        link.symlink_to(Path(settings.kubelet_dir).resolve())
    if settings.kubelet_dir and layout.kubelet != Path(settings.kubelet_dir).resolve():
        raise RuntimeFailure(f"this node keeps its pods in {layout.kubelet}. Reset it to move them to kubelet-dir")
    layout.kubelet.mkdir(0o700, parents=True, exist_ok=True)
    layout.logs.mkdir(0o700, exist_ok=True)
    for name in ("pods", "plugins", "plugins_registry", "device-plugins", "pod-resources"):
        (layout.kubelet / name).mkdir(0o700, exist_ok=True)
    if settings.static_pod_path:
        Path(settings.static_pod_path).mkdir(0o700, parents=True, exist_ok=True)
    mounts.share(layout.kubelet)


def _first_present(paths: Sequence[str]) -> Path:
    return next(filter(Path.exists, map(Path, paths)))
