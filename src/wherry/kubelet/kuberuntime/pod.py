"""One pod on a real runtime."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.core import EphemeralContainer, Pod, ResourceStatus
from wherry.api.types.node import RuntimeClass
from wherry.frozen import replace
from wherry.host import facts
from wherry.host.cgroups import Limits
from wherry.host.mounts import remove_tree
from wherry.host.processes import exit_of
from wherry.kubelet import container_manager
from wherry.kubelet.container.environment import environment, expand, linked_services, with_addresses
from wherry.kubelet.container.host_names import host_name
from wherry.kubelet.container.runtime import (
    LogEntry,
    LogQuery,
    RuntimeFailure,
    RuntimePod,
    RuntimeUnavailable,
    note_creation,
)
from wherry.kubelet.container.sources import Sources
from wherry.kubelet.container.state import (
    AnyContainer,
    Attempt,
    ContainerInstance,
    Observed,
    Sandbox,
    SyncError,
    field_path,
    pod_level_resources,
)
from wherry.kubelet.container.terminal import StreamOptions
from wherry.kubelet.container.threads import in_own_thread
from wherry.kubelet.cri import logs
from wherry.kubelet.cri import messages as m
from wherry.kubelet.cri.client import CONTAINER_NAME, POD_NAME, POD_NAMESPACE
from wherry.kubelet.kuberuntime import bandwidth, dns, security, termination, user_namespaces
from wherry.kubelet.kuberuntime.dependencies import Dependencies
from wherry.kubelet.kuberuntime.pleg import (
    IMAGE,
    MESSAGE_POLICY,
    POD_RESOURCES,
    RESOURCES,
    ROUND,
    STREAK,
    Pleg,
    bare_id,
)
from wherry.kubelet.plugins import cdi
from wherry.kubelet.plugins.calls import DriverError
from wherry.kubelet.plugins.claim_manager import FAILED_PREPARE, FAILED_UNPREPARE
from wherry.kubelet.pods.resources import as_running
from wherry.kubelet.volumes.volume_manager import VolumeManager
from wherry.metrics import histogram

_PROTOCOLS = {"TCP": 0, "UDP": 1, "SCTP": 2}
_SYSTEMD_RESOLVER = Path("/run/systemd/resolve/resolv.conf")
_CGROUP_DURATION = histogram("kubelet_cgroup_manager_duration_seconds", "Time for a pod's cgroup.", "operation_type")


class CriPod(RuntimePod):
    def __init__(self, node: Dependencies, pod: Pod, sources: Sources, forget: Callable[[], object]) -> None:
        self._node = node
        self._cri = node.cri
        self._sources = sources
        self._forget = forget
        self._pod = pod  # As it was last prepared.
        self._uid = pod.metadata.uid
        self._joined = ""
        self._folder = node.layout.pods / self._uid
        self.log_folder = node.layout.logs_of(pod)
        self._limits: Limits | None = None  # Of its cgroup, if they are known.
        self._is_recorded = False
        self._handler = node.features.handlers.get("", m.RuntimeHandlerFeatures())
        self.pleg = Pleg(node, self._uid, self.log_folder)
        self.volumes = VolumeManager(node.volume_host, self._folder, sources)

    async def observe(self) -> Observed:
        observed = await self.pleg.observe()
        return replace(
            observed,
            devices=self._device_health() if self._node.level.has("ResourceHealthStatus") else {},
            holds_claims=bool(self._node.claims.held_by(self._uid)),
            has_recursive_read_only=self._handler.recursive_read_only_mounts,
        )

    def _device_health(self) -> dict[str, tuple[ResourceStatus, ...]]:
        found = self._node.devices.health_of(self._uid)
        for container in self._pod.spec.containers:
            if claimed := tuple(self._node.claims.health_of(self._pod, container)):
                found[container.name] = (*found.get(container.name, ()), *claimed)
        return found

    async def prepare(self, pod: Pod) -> datetime | None:
        self._pod = pod
        sandbox = self.pleg.sandbox
        if sandbox and sandbox.is_ready and not (self._joined or pod.spec.host_network):
            self._node.network.adopt(pod, sandbox.ips)
        if not self._is_recorded:
            termination.record(self._node.layout, pod, self._node.ips[0])
            self._is_recorded = True
        due = await self.volumes.prepare(pod)
        if not self.pleg.sandboxes:  # Nothing comes to a pod without a sandbox, but by a step of its own.
            self.pleg.spare_relist()
        return due

    async def start_sandbox(self, pod: Pod, attempt: int) -> None:
        node = self._node
        handler = ""
        if name := pod.spec.runtime_class_name:
            found = await self._sources.find(RuntimeClass, name)
            if not found:
                raise SyncError("FailedCreatePodSandBox", f'RuntimeClass "{name}" not found', awaits_change=True)
            handler = found.handler
        self._handler = node.features.handlers.get(handler, m.RuntimeHandlerFeatures())
        if pod.spec.host_users is False and not self._handler.user_namespaces:
            raise RuntimeFailure(f"the runtime handler {handler!r} cannot give a pod a user namespace")
        if dns.wants_cluster_dns(pod) and not node.settings.cluster_dns:
            node.kubelet.events.warn(
                pod, "MissingClusterDNS", "The node knows no cluster DNS: the pod gets the node's own"
            )
        try:
            await node.claims.prepare(pod)
        except (RuntimeFailure, DriverError, ApiError) as error:
            raise SyncError(FAILED_PREPARE, f"Failed to prepare dynamic resources: {error}") from None
        await self._remove_empty_sandboxes()
        with node.tasks.metrics.timing(_CGROUP_DURATION, "create"):
            await asyncio.to_thread(self._create_cgroup, pod)
        request = m.RunPodSandboxRequest(config=self._sandbox_config(pod, attempt), runtime_handler=handler)
        with self.pleg.changing():
            await self._cri.call(request, m.RunPodSandboxResponse, timeout=240)

    async def _join_network(self, pod: Pod, sandbox: Sandbox) -> None:
        """Have the network admit the pod. Nothing runs in a sandbox before its policies are in force."""
        if self._joined != sandbox.id and not pod.spec.host_network:
            try:
                await self._node.network.admit(pod, sandbox.ips)
            except OSError as error:
                raise SyncError(
                    "NetworkNotReady", f"The pod's network is not ready: {error}", "ContainerCreating"
                ) from None
            await self._limit_bandwidth(pod, sandbox)
            self._joined = sandbox.id

    async def _limit_bandwidth(self, pod: Pod, sandbox: Sandbox) -> None:
        """Apply the pod's bandwidth annotations. Any other network has had them from the runtime."""
        node = self._node
        try:
            if node.settings.has_own_network and (rates := bandwidth.rates_of(pod)):
                await bandwidth.shape(node.layout.name, self._uid, sandbox.ips[0], rates)
        except (OSError, ValueError) as error:
            node.kubelet.events.warn(pod, "SettingIgnored", f"wherry runs the pod without its bandwidth limit: {error}")

    async def _remove_empty_sandboxes(self) -> None:
        for key in self.pleg.sandboxes.keys() - {instance.sandbox for instance in self.pleg.instances.values()}:
            with self.pleg.changing():
                await self._cri.remove_sandbox(key)

    def _create_cgroup(self, pod: Pod) -> None:
        self.log_folder.mkdir(exist_ok=True)
        limits = container_manager.pod_limits(pod, self._node.settings)
        huge_pages = container_manager.pod_huge_pages(pod, self._node.kubelet.allocatable)  # No resize changes these.
        self._node.cgroups.apply(self._cgroup(pod), replace(limits, huge_pages=huge_pages))
        self._limits = limits

    def _fit_cgroup(self, pod: Pod) -> None:
        """Set the limits of the pod's cgroup.

        No container gets past its pod's limits, so these grow before the containers do, and shrink after them.
        """
        running = as_running(pod, (instance for instance in self.pleg.instances.values() if instance.is_running))
        limits = container_manager.limits_in_transition(pod, running, self._node.settings)
        if limits != self._limits:
            self._limits = None
            self._node.cgroups.apply(self._cgroup(pod), Limits(cpu_shares=limits.cpu_shares))
            with suppress(OSError):  # The kernel still counts a container that has gone. The others keep their limits.
                self._node.cgroups.apply(self._cgroup(pod), limits)
                self._limits = limits

    def _cgroup(self, pod: Pod) -> str:
        return container_manager.pod_cgroup(self._node.layout.cgroup, pod)

    def _labels(self, pod: Pod) -> dict[str, str]:
        return self.pleg.labels | {POD_NAME: pod.metadata.name, POD_NAMESPACE: pod.metadata.namespace}

    def _sandbox_config(self, pod: Pod, attempt: int) -> m.PodSandboxConfig:
        settings = self._node.settings
        metadata = pod.metadata
        ports = (port for each in (*pod.spec.init_containers, *pod.spec.containers) for port in each.ports)
        return m.PodSandboxConfig(
            metadata=m.PodSandboxMetadata(
                name=metadata.name, namespace=metadata.namespace, uid=self._uid, attempt=attempt
            ),
            hostname=host_name(pod, settings),
            log_directory=str(self.log_folder),
            dns_config=dns.resolver(pod, settings, _node_resolver(settings.resolv_conf)),
            port_mappings=tuple(
                m.PortMapping(
                    protocol=_PROTOCOLS[port.protocol or "TCP"],
                    container_port=port.container_port,
                    host_port=port.host_port,
                    host_ip=port.host_ip,
                )
                for port in ports
                if port.host_port
            ),
            labels={**metadata.labels, **self._labels(pod)},
            annotations=metadata.annotations,
            linux=security.sandbox_security(pod, self._node.cgroups.path_of(self._cgroup(pod)), self._ids(pod)),
        )

    def _ids(self, pod: Pod) -> security.IdMappings:
        return user_namespaces.mapping_of(pod, self._node.layout.pods)

    async def fetch_image(self, pod: Pod, container: AnyContainer) -> None:
        await self._node.services.synced()  # For the environment: `start` must not wait on the API.
        ensure = partial(self._node.images.ensure, pod, sources=self._sources, path=field_path(pod, container.name))
        mounted = {mount.name for mount in container.volume_mounts}
        for volume in pod.spec.volumes:
            if (source := volume.image) and volume.name in mounted:
                await ensure(source.reference, source.pull_policy)
                image = await self._present_image(source.reference)
                spec = m.ImageSpec(image=image.id, user_specified_image=source.reference)
                await self.volumes.use_image(volume.name, spec)
        await ensure(container.image, container.image_pull_policy)
        await self.volumes.check_answering(pod, container)  # Here, as the pod's end may cut this step short.

    async def _present_image(self, name: str) -> m.Image:
        image = await self._cri.image(name)
        if not image:
            raise RuntimeFailure(f'the image "{name}" is no longer on the node')
        return image

    async def start(self, pod: Pod, container: AnyContainer, attempt: Attempt) -> ContainerInstance:
        node = self._node
        sandbox = self.pleg.sandbox
        if not sandbox:
            raise RuntimeFailure("the pod has lost its sandbox")
        # An ephemeral container has come after the pod's admission.
        if failure := next(security.unsupported(_only(pod, container), node.settings, node.features), None):
            raise SyncError(failure.reason, failure.message, "CreateContainerConfigError", awaits_change=True)
        await self._join_network(pod, sandbox)
        self._fit_cgroup(pod)  # It may have been resized since the container last ran.
        pod = with_addresses(pod, node.ips, sandbox.ips)
        config = await self._container_config(pod, container, attempt)
        if config.cdi_devices and not node.features.cdi:
            config = await asyncio.to_thread(cdi.applied, config)
        request = m.CreateContainerRequest(
            pod_sandbox_id=sandbox.id, config=config, sandbox_config=self._sandbox_config(pod, sandbox.attempt)
        )
        key = (await self._cri.call(request, m.CreateContainerResponse)).container_id
        note_creation(node.kubelet, pod, container)
        try:
            with self.pleg.starting(key, container.name, attempt.number):
                await self._cri.call(m.StartContainerRequest(container_id=key), m.StartContainerResponse)
        except RuntimeUnavailable:
            raise
        except RuntimeFailure as failure:
            raise SyncError("Failed", f"Error: {failure}", "RunContainerError") from None
        await self.pleg.note_container(key, sandbox.id)
        if key not in self.pleg.instances:
            raise RuntimeFailure("the container was removed as it started")
        return self.pleg.instances[key]

    async def _container_config(self, pod: Pod, container: AnyContainer, attempt: Attempt) -> m.ContainerConfig:
        node = self._node
        name = container.name
        image = await self._present_image(container.image)
        ids = self._ids(pod)
        target_id = self._target_id(container)
        profiles = node.layout.kubelet / "seccomp"
        context = security.container_security(pod, container, image, node.settings, profiles, target_id, ids)
        services = linked_services(pod, node.services)
        variables = await environment(
            pod, container, self._sources, node.kubelet.allocatable, services, self.volumes.read_file
        )
        granted = await node.devices.allocate(pod, container)
        claimed = (m.CDIDevice(name=name) for name in node.claims.cdi_names(pod, container))
        mounts, devices = await in_own_thread(partial(self._mounts, pod, container, attempt.number, variables))
        notes = {
            IMAGE: container.image,
            STREAK: str(attempt.streak),
            ROUND: str(attempt.round),
            POD_RESOURCES: json.encode(pod_level_resources(pod)).decode(),
            RESOURCES: json.encode(container.resources).decode(),
            MESSAGE_POLICY: container.termination_message_policy,
        }
        return m.ContainerConfig(
            metadata=m.ContainerMetadata(name=name, attempt=attempt.number),
            image=m.ImageSpec(image=image.id, user_specified_image=container.image),
            command=tuple(expand(word, variables) for word in container.command),
            args=tuple(expand(word, variables) for word in container.args),
            working_dir=container.working_dir,
            envs=(*granted.envs, *(m.KeyValue(key=key, value=value) for key, value in variables.items())),
            mounts=(*granted.mounts, *mounts),
            devices=(*granted.devices, *devices),
            cdi_devices=(*granted.cdi_devices, *claimed),
            labels=self._labels(pod) | {CONTAINER_NAME: name},
            annotations={**granted.annotations, **notes},
            log_path=f"{name}/{attempt.number}.log",
            stdin=container.stdin,
            stdin_once=container.stdin_once,
            tty=container.tty,
            linux=m.LinuxContainerConfig(resources=self._resources(pod, container), security_context=context),
        )

    def _target_id(self, container: AnyContainer) -> str:
        if not isinstance(container, EphemeralContainer) or not container.target_container_name:
            return ""
        for key, instance in self.pleg.instances.items():
            if instance.name == container.target_container_name and instance.is_running:
                return key
        raise RuntimeFailure(f"the target container {container.target_container_name} is not running")

    def _resources(self, pod: Pod, container: AnyContainer) -> m.LinuxContainerResources:
        memory = facts.memory()["MemTotal"]
        resources = container_manager.container_resources(pod, container, self._node.settings, memory)
        resources = resources.replace(
            hugepage_limits=container_manager.huge_page_limits(pod, container, self._node.kubelet.allocatable)
        )
        if self._node.cgroups.is_unified:  # Or a container would outlive the kill of a child that ran out of memory.
            return resources.replace(unified={"memory.oom.group": "1"})
        return resources

    def _mounts(
        self, pod: Pod, container: AnyContainer, attempt: int, variables: Mapping[str, str]
    ) -> tuple[list[m.Mount], list[m.Device]]:
        ids = self._ids(pod)
        volumes = self.volumes.of_container(container)
        mounts = list(volumes.mounts(variables, self._handler.recursive_read_only_mounts, ids))
        message = self.pleg.file_of(container.name, attempt, "message")
        for folder in (message.parent, self.log_folder / container.name):
            folder.mkdir(parents=True, exist_ok=True)
        if container.termination_message_path:
            message.write_bytes(b"")
            message.chmod(0o666)
            mounts.append(self._own_file(message, container.termination_message_path, ids))
        if all(mount.container_path != "/etc/hosts" for mount in mounts):
            ips = [each.ip for each in pod.status.pod_ips]
            hosts = self._folder / "etc-hosts"
            text = dns.hosts_file(pod, self._node.settings, ips, _read(Path("/etc/hosts")))
            if _read(hosts) != text:
                hosts.write_text(text)
                hosts.chmod(0o644)
            mounts.append(self._own_file(hosts, "/etc/hosts", ids))
        return mounts, list(volumes.devices())

    def _own_file(self, file: Path, at: str, ids: security.IdMappings) -> m.Mount:
        return m.Mount(
            uid_mappings=ids,
            gid_mappings=ids,
            container_path=at,
            host_path=str(file),
            selinux_relabel=self._node.features.selinux,
        )

    async def resize(self, pod: Pod, container: AnyContainer, instance: ContainerInstance) -> None:
        wanted = self._resources(pod, container)
        limit = wanted.memory_limit_in_bytes
        used = await self._cri.working_set(bare_id(instance)) if self._node.cgroups.are_usable else 0
        if 0 < limit < used:
            raise RuntimeFailure(
                f"container {instance.name} cannot have a memory limit ({limit}) below current usage ({used})"
            )
        self._fit_cgroup(pod)
        request = m.UpdateContainerResourcesRequest(container_id=bare_id(instance), linux=wanted)
        if self._node.cgroups.are_usable:
            await self._cri.call(request, m.UpdateContainerResourcesResponse)
        self.pleg.note_resize(instance, container.resources, pod_level_resources(pod))
        self._fit_cgroup(pod)

    async def stop(self, instance: ContainerInstance, grace_seconds: int) -> None:
        with self.pleg.changing():
            await self._cri.stop_container(bare_id(instance), grace_seconds)

    async def discard(self, instance: ContainerInstance) -> None:
        with self.pleg.changing():
            await self._cri.call(m.RemoveContainerRequest(container_id=bare_id(instance)), m.RemoveContainerResponse)
        logs.delete(self.pleg.log_of(instance.name, instance.attempt))
        for what in ("message", "resources", "pod-resources", "starting"):
            self.pleg.file_of(instance.name, instance.attempt, what).unlink(missing_ok=True)

    async def stop_sandbox(self) -> None:
        for key, sandbox in list(self.pleg.sandboxes.items()):
            with self.pleg.changing():
                await self._cri.stop_sandbox(key)
            self.pleg.sandboxes[key] = replace(sandbox, is_ready=False, is_stopped=True)
        self._node.network.release(self._uid)
        await bandwidth.release(self._node.layout.name, self._uid)

    async def release(self) -> None:
        self._node.devices.release(self._uid)  # First, so that no other pod waits for this one's drivers.
        try:
            await self._node.claims.unprepare(self._pod)
        except DriverError as error:
            raise SyncError(FAILED_UNPREPARE, f"Failed to unprepare dynamic resources: {error}") from None
        await self.volumes.release(self._pod)
        with self._node.tasks.metrics.timing(_CGROUP_DURATION, "destroy"):
            for group in container_manager.pod_cgroups(self._node.layout.cgroup, self._uid):
                for pid in await asyncio.to_thread(self._node.cgroups.kill, group):
                    await exit_of(pid)
                await asyncio.to_thread(self._node.cgroups.remove, group)

    async def remove(self) -> None:
        for sandbox in await self._cri.sandboxes(self.pleg.labels):
            await self._cri.remove_sandbox(sandbox.id)
        self._node.network.release(self._uid)
        await self.pleg.close()
        await asyncio.to_thread(self._delete_files)
        self._forget()

    def _delete_files(self) -> None:
        for folder in (*self._node.layout.logs.glob(f"*_{self._uid}"), self._folder):
            remove_tree(folder)

    async def logs(self, instance: ContainerInstance, query: LogQuery) -> AsyncGenerator[Sequence[LogEntry], None]:
        def is_running() -> bool:
            return (latest := self.pleg.instances.get(bare_id(instance))) is not None and latest.is_running

        self.pleg.listeners.add(changed := asyncio.Event())
        try:
            file = self.pleg.log_of(instance.name, instance.attempt)
            async with aclosing(logs.read_log(file, query, is_running, changed)) as batches:
                async for batch in batches:
                    yield batch
        finally:
            self.pleg.listeners.remove(changed)

    async def execute(self, instance: ContainerInstance, command: Sequence[str], timeout: int) -> tuple[int, bytes]:
        return await self._cri.execute(bare_id(instance), command, timeout)

    async def stream(self, instance: ContainerInstance, stream: StreamOptions) -> str:
        key = bare_id(instance)
        stdin = stream.stdin
        stdout = stream.stdout
        stderr = stream.stderr
        tty = stream.tty
        if stream.command:
            command = m.ExecRequest(
                container_id=key, cmd=stream.command, stdin=stdin, stdout=stdout, stderr=stderr, tty=tty
            )
            return (await self._cri.call(command, m.ExecResponse)).url
        request = m.AttachRequest(container_id=key, stdin=stdin, stdout=stdout, stderr=stderr, tty=tty)
        return (await self._cri.call(request, m.AttachResponse)).url

    async def port_forward(self, ports: Sequence[int]) -> str:
        sandbox = self.pleg.sandbox
        if not sandbox or not sandbox.is_ready:
            raise RuntimeFailure("the pod is not running")
        request = m.PortForwardRequest(pod_sandbox_id=sandbox.id, port=tuple(ports))
        return (await self._cri.call(request, m.PortForwardResponse)).url


def _only(pod: Pod, container: AnyContainer) -> Pod:
    others = tuple(each for each in pod.spec.ephemeral_containers if each is container)
    return pod.replace(spec=pod.spec.replace(ephemeral_containers=others))


def _read(file: Path) -> str:
    with suppress(FileNotFoundError):
        return file.read_text(errors="replace")
    return ""


def _node_resolver(path: str) -> str:
    text = _read(Path(path)) if path else ""
    if "127.0.0.53" in text:  # A pod cannot reach the node's loopback.
        return _read(_SYSTEMD_RESOLVER) or text
    return text
