"""A runtime in which pods go through their life, and nothing runs."""

import ipaddress
from collections.abc import AsyncGenerator, Sequence

from wherry.api.pods import SIMULATED
from wherry.api.quantity import Quantity
from wherry.api.types.core import (
    LifecycleHandler,
    NodeCondition,
    NodeSystemInfo,
    PersistentVolumeClaim,
    Pod,
    Probe,
)
from wherry.client.context import Context
from wherry.frozen import replace
from wherry.kubelet.container.environment import environment, sub_path_failure, sub_path_of, with_addresses
from wherry.kubelet.container.host_names import host_name
from wherry.kubelet.container.projection import as_projected, keyed_files
from wherry.kubelet.container.runtime import (
    Command,
    LogEntry,
    LogQuery,
    MachineInfo,
    PortDialer,
    Runtime,
    RuntimeFailure,
    RuntimeHelper,
    RuntimePod,
)
from wherry.kubelet.container.security_context import check_non_root, forbidden_sysctls, inherited
from wherry.kubelet.container.sources import Missing, Sources
from wherry.kubelet.container.state import (
    AnyContainer,
    Attempt,
    ContainerInstance,
    Observed,
    PodFailure,
    Sandbox,
    SyncError,
    pod_level_resources,
    reported_instances,
)
from wherry.kubelet.container.terminal import StreamOptions
from wherry.kubelet.images.pull_policy import checked_repository
from wherry.kubelet.pods.steady import is_steady
from wherry.kubelet.runtimes import windows
from wherry.kubelet.settings import ARCH_LABEL, OS_LABEL, NodeSettings

_REMEDY = "For real containers, run `wherry up --runtime containerd` as root on Linux; `wherry doctor` checks the host."
_NOTICE = f"This node is simulated: its pods run nothing. {_REMEDY}"
_CAPACITY = {"cpu": "32", "memory": "128Gi", "ephemeral-storage": "1Ti"}


class SimulatedRuntime(Runtime):
    """A runtime that runs nothing.

    A container that is meant to finish (a Job's, an init container) exits 0 at once. Any other runs for ever.
    """

    is_simulated = True

    def __init__(self, context: Context, settings: NodeSettings) -> None:
        self.clock = context.clock
        self.ids = context.ids
        self._level = context.level
        self.settings = settings
        self._helper: RuntimeHelper | None = None
        self._networks = [ipaddress.ip_network(each) for each in settings.pod_cidrs]
        self._leased: set[str] = set()
        self._cursor = 0
        self._machine = MachineInfo(
            ips=tuple(settings.ip.split(",") if settings.ip else (str(each[1]) for each in self._networks)),
            capacity={name: Quantity.parse(amount) for name, amount in _CAPACITY.items()},
            info=NodeSystemInfo(
                operating_system=settings.labels.get(OS_LABEL, "linux"),
                architecture=settings.labels.get(ARCH_LABEL, "amd64"),
                os_image="Simulated: nothing runs here",
                kernel_version="simulated",
                container_runtime_version="simulated://1",
                kubelet_version=context.level.kubelet_version,
            ),
            labels={SIMULATED: "true", **(windows.LABELS if settings.labels.get(OS_LABEL) == "windows" else {})},
            annotations={SIMULATED: _NOTICE},
            conditions=(NodeCondition(type="Ready", status="True", reason="KubeletReady", message=_NOTICE),),
        )

    async def attach(self, kubelet: RuntimeHelper) -> Sequence[Pod]:
        self._helper = kubelet
        return ()

    @property
    def is_windows(self) -> bool:
        return self._machine.info.operating_system == "windows"

    def machine(self) -> MachineInfo:
        return self._machine

    def pod(self, pod: Pod, sources: Sources) -> RuntimePod:
        return SimulatedPod(self, pod, sources)

    def keeps_running(self, pod: Pod) -> bool:
        if not (self._networks and is_steady(pod, self._machine.ips, self._level)):
            return False
        if not pod.spec.host_network:
            self._leased.update([each.ip for each in pod.status.pod_ips] or [pod.status.pod_ip])
        return True

    async def has_sources(self, pod: Pod, sources: Sources) -> bool:
        try:
            await _check_volumes(pod, sources)
        except SyncError:
            return False
        return True

    def refusal(self, pod: Pod) -> PodFailure | None:
        unsupported = windows.unsupported(pod) if self.is_windows else iter(())
        return next(forbidden_sysctls(pod, self.settings), None) or next(unsupported, None)

    def lease_addresses(self, wanted: Sequence[str] = ()) -> tuple[str, ...]:
        """Give a pod an address of each family. They go round, so that a new pod does not get one just given up."""
        if not self._networks and self._helper:
            self._networks = [ipaddress.ip_network(each, strict=False) for each in self._helper.pod_cidrs]
        if not self._networks:
            raise RuntimeFailure("the node has not been given a range for its pods yet")
        smallest = min(self._networks, key=lambda each: each.num_addresses)
        usable = smallest.num_addresses - 3  # Not the network's own, the gateway's or the broadcast address.
        if not wanted and len(self._leased) >= usable * len(self._networks):
            raise RuntimeFailure(f"no address is left in the node's range {smallest}")
        addresses = tuple(wanted)
        while not addresses or not (wanted or self._leased.isdisjoint(addresses)):
            addresses = tuple(str(each[2 + self._cursor]) for each in self._networks)
            self._cursor = (self._cursor + 1) % usable
        self._leased.update(addresses)
        return addresses

    def return_address(self, address: str) -> None:
        self._leased.discard(address)


class SimulatedPod(RuntimePod):
    def __init__(self, runtime: SimulatedRuntime, pod: Pod, sources: Sources) -> None:
        self._runtime = runtime
        self._sources = sources
        # A simulated pod's status is all there is to it, so a restarted cluster goes on from there.
        self._instances = reported_instances(pod, pod.metadata.uid)
        self._sandbox: Sandbox | None = None
        if pod.status.phase in ("Succeeded", "Failed"):
            self._sandbox = Sandbox(pod.metadata.uid, 0, is_ready=False, is_stopped=True)
        elif pod.status.pod_ip:
            self._open_sandbox(pod, 0, [each.ip for each in pod.status.pod_ips] or [pod.status.pod_ip])

    def _open_sandbox(self, pod: Pod, attempt: int, addresses: Sequence[str] = ()) -> None:
        ips = () if pod.spec.host_network else self._runtime.lease_addresses(addresses)
        self._sandbox = Sandbox(pod.metadata.uid, attempt, ips)

    async def observe(self) -> Observed:
        return Observed(self._sandbox, dict(self._instances))

    async def prepare(self, pod: Pod) -> None:
        await _check_volumes(pod, self._sources)

    async def start_sandbox(self, pod: Pod, attempt: int) -> None:
        host_name(pod, self._runtime.settings)  # It may be too long.
        self._open_sandbox(pod, attempt)

    def _with_addresses(self, pod: Pod) -> Pod:
        host = self._runtime.machine().ips
        return with_addresses(pod, host, self._sandbox.ips if self._sandbox and self._sandbox.ips else host)

    async def fetch_image(self, pod: Pod, container: AnyContainer) -> None:
        checked_repository(container.image)  # Every image is there.

    async def _check_container(self, pod: Pod, container: AnyContainer) -> None:
        """Raise SyncError for a container that a real node could not create. Its image's own user is not known."""
        if self._runtime.is_windows:
            windows.check_non_root(pod, container)
        elif (user := inherited(pod, container, "run_as_user")) is not None:
            check_non_root(pod, container, user)
        variable_mounts = [mount for mount in container.volume_mounts if mount.sub_path_expr]
        pod = self._with_addresses(pod) if variable_mounts else pod
        variables = await environment(pod, container, self._sources, self._runtime.machine().capacity, ())
        for mount in variable_mounts:
            try:
                sub_path_of(mount, variables)
            except OSError as error:
                raise sub_path_failure(mount, error) from None

    async def start(self, pod: Pod, container: AnyContainer, attempt: Attempt) -> ContainerInstance:
        await self._check_container(pod, container)
        instance = ContainerInstance(
            id=f"simulated://{self._runtime.ids.getrandbits(128):032x}",
            name=container.name,
            attempt=attempt.number,
            streak=attempt.streak,
            round=attempt.round,
            sandbox=pod.metadata.uid,
            image=container.image,
            image_id=f"simulated://{container.image}",
            resources=container.resources,
            pod_resources=pod_level_resources(pod),
            started_at=self._runtime.clock.now(),
        )
        self._instances[instance.name] = (instance, *self._instances.get(instance.name, ())[:1])
        await self._begin(pod, container, instance)
        return instance

    async def _begin(self, pod: Pod, container: AnyContainer, instance: ContainerInstance) -> None:
        if is_meant_to_finish(pod, container):
            await self.stop(instance, 0)

    async def resize(self, pod: Pod, container: AnyContainer, instance: ContainerInstance) -> None:
        self._put(replace(instance, resources=container.resources, pod_resources=pod_level_resources(pod)))

    async def stop(self, instance: ContainerInstance, grace_seconds: int) -> None:
        self._put(replace(instance, finished_at=self._runtime.clock.now(), reason="Completed"))

    def _put(self, instance: ContainerInstance) -> None:
        self._instances[instance.name] = tuple(
            instance if other.id == instance.id else other for other in self._instances[instance.name]
        )

    async def discard(self, instance: ContainerInstance) -> None:
        self._instances[instance.name] = tuple(
            other for other in self._instances[instance.name] if other.id != instance.id
        )

    async def stop_sandbox(self) -> None:
        if self._sandbox:
            for address in self._sandbox.ips:
                self._runtime.return_address(address)
            self._sandbox = replace(self._sandbox, is_ready=False, is_stopped=True)

    async def release(self) -> None:
        """Do nothing, as the pod holds nothing but its address."""

    async def remove(self) -> None:
        self._instances.clear()

    async def logs(self, instance: ContainerInstance, query: LogQuery) -> AsyncGenerator[Sequence[LogEntry], None]:
        text = empty_log(instance.image)
        yield [LogEntry(f"{instance.started_at:%Y-%m-%dT%H:%M:%S.%f}000Z", text.encode())]

    async def execute(self, instance: ContainerInstance, command: Sequence[str], timeout: int) -> tuple[int, bytes]:
        raise RuntimeFailure(_NOTICE)

    async def stream(self, instance: ContainerInstance, stream: StreamOptions) -> str | Command:
        if not stream.command:
            raise RuntimeFailure(f"This node is simulated, and {instance.image} has no program to attach to. {_REMEDY}")
        how = f'In a function under @cluster.simulate(image="{instance.image}"), add one with @container.on_exec.'
        raise RuntimeFailure(
            f"This node is simulated, and container {instance.name} has no exec handler. {how} {_REMEDY}"
        )

    async def port_forward(self, ports: Sequence[int]) -> str | PortDialer:
        how = "In a function under @cluster.simulate, open one with container.serve."
        raise RuntimeFailure(f"This node is simulated, and the pod serves no port. {how} {_REMEDY}")

    def runs(self, container: AnyContainer) -> bool:
        return False

    def answers(self, instance: ContainerInstance, action: Probe | LifecycleHandler) -> bool:
        return False


async def _check_volumes(pod: Pod, sources: Sources) -> None:
    """Raise SyncError if a volume's objects are not there, since the pod would wait for them on a real node too."""
    for volume in pod.spec.volumes:
        try:
            if volume.persistent_volume_claim:
                await sources.get(PersistentVolumeClaim, volume.persistent_volume_claim.claim_name)
            elif not volume.name.startswith("kube-api-access-") and (projected := as_projected(volume)):
                for source in projected.sources:
                    await keyed_files(source, sources, 0)
        except Missing as missing:
            message = f'MountVolume.SetUp failed for volume "{volume.name}" : {missing}'
            raise SyncError("FailedMount", message, awaits_change=True) from None


def empty_log(image: str) -> str:
    return f"This pod is simulated: {image} did not run, so it wrote nothing. {_REMEDY}\n"


def is_meant_to_finish(pod: Pod, container: AnyContainer) -> bool:
    if container in pod.spec.init_containers:
        return container.restart_policy != "Always"
    is_of_job = pod.controlled_by is not None and pod.controlled_by.kind == "Job"
    return is_of_job and container in pod.spec.containers and container.restart_policy != "Always"
