"""The kubelet's sync loop: it admits the pods that are bound to the node, gives each a worker, and reports on them.

`Kubelet._sync` is the counterpart of upstream's `syncLoop`, and `Kubelet._report` of its status manager.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import partial

from wherry.api.pods import has_finished, is_ready
from wherry.api.quantity import Quantity
from wherry.api.types.core import Node, Pod
from wherry.api.types.objects import Key
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue
from wherry.clock import stopwatch
from wherry.frozen import replace
from wherry.kubelet.admission import AllocatedResources, resize_rank
from wherry.kubelet.container.runtime import Runtime, RuntimeFailure
from wherry.kubelet.container.sources import Sources
from wherry.kubelet.container.state import ContainerInstance, PodFailure, statuses_of
from wherry.kubelet.mirror_pods import mirror_of, mirrored_uid
from wherry.kubelet.node_status import NodeStatusManager, retrying_while_unavailable
from wherry.kubelet.pod_source import PodSource, SharedPodSource, WatchPodSource
from wherry.kubelet.pods.pod_workers import PodWorker
from wherry.kubelet.pods.resources import as_allocated, with_resources_of
from wherry.kubelet.pods.status import pod_status
from wherry.kubelet.settings import CRITICAL_PRIORITY, NodeSettings
from wherry.metrics import SLOW, histogram
from wherry.tasks import Signal

_REPORT_DELAY = timedelta(seconds=0.5)  # How long a report waits for steps under way, which will soon change it.
_RETRY = timedelta(seconds=1)
_REPORT_DELAY_WITH_NEW_IMAGE = timedelta(
    seconds=10
)  # Under the kubelet, a pod stays Ready while a container is swapped.
_CONCURRENT_SYNCS = 64
_SHUTDOWN = PodFailure("Terminated", "The node is shutting down", is_disruption=True)
_SHUTDOWN_PERIODS = {0: 45, CRITICAL_PRIORITY: 15}  # Unless others are set. A pod that needs longer is not killed.
_NOT_READY_TIMEOUT = timedelta(seconds=2)  # How long a pause waits for the API, which may be away.
_SYNC_DURATION = histogram("kubelet_pod_worker_duration_seconds", "Time to plan a pod's next steps.", "operation_type")
_START_DURATION = histogram("kubelet_pod_start_duration_seconds", "From first seeing a pod until it runs.", bounds=SLOW)


class Kubelet:
    """One node's kubelet.

    It runs from its making until its context's tasks stop, and its containers then go on without it.
    """

    def __init__(self, context: Context, settings: NodeSettings, runtime: Runtime) -> None:
        self.settings = settings
        self.runtime = runtime
        self.tasks = context.tasks
        self.level = context.level
        self.started_at = context.clock.now()
        self.events = context.events("kubelet", settings.name)
        self._client = context.client
        self._clock = context.clock
        self._pod_source: PodSource = (
            context.informers.shared(SharedPodSource) if runtime.is_simulated else WatchPodSource(context)
        )
        self._node_status = NodeStatusManager(context, settings, runtime, self._pod_source)
        self._allocated = AllocatedResources()
        self._workers: dict[str, PodWorker] = {}  # By UID, as are the next three.
        self._steady: dict[str, Pod] = {}  # Those that were found running, and have needed no worker so far.
        self._static: dict[str, Pod] = {}
        self._pending_resizes: dict[str, PodFailure] = {}  # Those that have waited longest come first.
        self._stored: dict[Key, Pod] = {}  # What the API has.
        self._syncs = WorkQueue(self.tasks, f"pods of {settings.name}", self._sync, _CONCURRENT_SYNCS)
        self._reports = WorkQueue(
            self.tasks, f"pod statuses of {settings.name}", retrying_while_unavailable(self._report, self._clock)
        )
        self._is_paused = self._are_pods_unready = False
        self._is_ready = False
        self._became_ready = Signal(self.tasks)
        self._api_changed = Signal(self.tasks)
        self.tasks.spawn(self._run(), f"kubelet of {settings.name}")

    async def power_off(self) -> None:
        """Stop as a machine does that loses its power."""
        await self.tasks.stop()
        await self._node_status.let_lease_expire()

    async def shut_down(self) -> None:
        """End each pod with its hooks and grace, as far as time allows. Critical ones go last; static ones stay."""
        self._node_status.is_shutting_down = True
        self._node_status.refresh()
        periods = self.settings.shutdown_periods or _SHUTDOWN_PERIODS
        for priority, seconds in sorted(periods.items()):
            pods = [pod for pod in self.active_pods() if _shutdown_group(pod, periods) == priority]
            pods = [pod for pod in pods if pod.metadata.uid not in self._static]
            failure = replace(_SHUTDOWN, grace_seconds=self.settings.shutdown_periods.get(priority))
            for pod in pods:
                self.end(pod.metadata.uid, failure)
            deadline = self._clock.now() + timedelta(seconds=seconds)
            for pod in pods:
                while (stored := self._stored.get(pod.key)) and not has_finished(stored):
                    if not await self._api_changed.wait(max((deadline - self._clock.now()).total_seconds(), 0)):
                        break

    async def pause(self) -> None:
        """Stop acting on containers and reporting their exits, so that they can be stopped without ending any pod."""
        self._is_paused = True
        await self.tasks.gather(worker.pause() for worker in self._workers.values())

    async def report_not_ready(self, *, node: bool, pods: bool) -> None:
        """Report the Node, its pods or both as not ready until `resume`, so that traffic goes elsewhere."""
        deadline = self._clock.now() + _NOT_READY_TIMEOUT
        if pods:
            self._are_pods_unready = True
            for key in self._stored:
                self._reports.add(key)
        if node:
            await self._node_status.report_not_ready(_NOT_READY_TIMEOUT.total_seconds())
        while pods and any(map(is_ready, self._stored.values())) and self._clock.now() < deadline:
            await self._api_changed.wait((deadline - self._clock.now()).total_seconds())

    def resume(self) -> None:
        self._is_paused = self._are_pods_unready = self._node_status.is_shutting_down = False
        self._node_status.refresh()
        for worker in self._workers.values():
            worker.resume()

    async def ready(self) -> None:
        """Wait until the Node is registered and its pods are known."""
        await self._became_ready.until(lambda: self._is_ready)

    @property
    def allocatable(self) -> Mapping[str, Quantity]:
        return self._node_status.node.status.allocatable

    @property
    def pod_cidrs(self) -> tuple[str, ...]:
        return self._node_status.node.spec.pod_cidrs

    async def pod_cidr_assigned(self) -> None:
        await self._node_status.until(lambda node: bool(node.spec.pod_cidr))

    def active_pods(self) -> list[Pod]:
        return list(self._allocated.pods.values())

    def stored_pods(self) -> list[Pod]:
        return list(self._stored.values())

    def running_pods(self) -> list[tuple[Pod, list[ContainerInstance]]]:
        """List the pods with running containers, as the runtime last told of them.

        Such a pod may be gone from the API.
        """
        states = (worker.state for worker in self._workers.values() if worker.state)
        found = (
            (
                state.pod,
                [
                    instances[0]
                    for instances in state.observed.instances.values()
                    if instances and instances[0].is_running
                ],
            )
            for state in states
        )
        return [(pod, instances) for pod, instances in found if instances]

    def probe_results(self) -> list[tuple[Pod, Counter[tuple[str, str, str]]]]:
        return [(worker.pod, worker.probe_results) for worker in self._workers.values() if worker.probe_results]

    def worker(self, namespace: str, name: str) -> PodWorker | None:
        pod = self._stored.get((namespace, name))
        return self._worker_of(mirrored_uid(pod) or pod.metadata.uid) if pod else None

    def _worker_of(self, uid: str) -> PodWorker | None:
        if pod := self._steady.pop(uid, None):
            self._start_worker(pod)
        return self._workers.get(uid)

    def _start_steady_workers(self) -> None:
        for uid in list(self._steady):
            self._worker_of(uid)

    async def observe_steady_pods(self) -> None:
        """Have a worker, with a state, for each pod that was found running."""
        self._start_steady_workers()
        for worker in list(self._workers.values()) if self.runtime.is_simulated else ():
            if not worker.state:
                await worker.sync()

    def pod_changed(self, uid: str) -> None:
        self._syncs.add(uid)

    def machine_changed(self) -> None:
        self._node_status.refresh()

    async def volume_reported(self, unique_name: str, *, is_attached: bool = False) -> None:
        """Return once the Node's `volumesInUse` has a volume that the runtime has begun to list.

        With `is_attached`, its `volumesAttached` must have the volume too.
        """

        def is_listed(node: Node) -> bool:
            attached = (each.name for each in node.status.volumes_attached)
            return unique_name in node.status.volumes_in_use and (not is_attached or unique_name in attached)

        await self._node_status.until(is_listed)

    async def announce_port(self, port: int) -> None:
        await self._node_status.announce(port)

    def end(self, uid: str, failure: PodFailure) -> None:
        if worker := self._worker_of(uid):
            worker.end(failure)

    def set_static_pods(self, pods: Iterable[Pod]) -> None:
        before = self._static
        self._static = {pod.metadata.uid: pod for pod in pods}
        for uid in before:
            if uid not in self._static:
                self._drop(uid)
        for pod in self._static.values():
            self._put(pod)

    async def _run(self) -> None:
        try:
            left_behind = await self.runtime.attach(self)
            self._node_status.refresh()
            await self._node_status.registered()
            await self._pod_source.follow_pods(self.settings.name, self._stored_changed)
            await self._follow_steady_sources()
            for pod in left_behind:
                if pod.metadata.uid not in self._workers:
                    self._start_worker(pod).is_gone = True
            for pod in self._static.values():
                self._reports.add(pod.key)
            self._is_ready = True
            self._became_ready.set()
            await Signal(self.tasks).wait()
        finally:
            self._pod_source.leave(self.settings.name)
            self._pod_source.forget(self._start_steady_workers)
            self._node_status.close()
            for worker in self._workers.values():
                worker.sources.close()

    async def _follow_steady_sources(self) -> None:
        """Give the steady pods their workers once an object that one of them needs has changed, or if it is missing."""
        for uid, pod in list(self._steady.items()):
            sources = Sources(self._pod_source, pod.metadata.namespace, self._start_steady_workers)
            if not await self.runtime.has_sources(pod, sources):
                self._worker_of(uid)

    def _stored_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._api_changed.set()
        if new:
            known = self._stored.get(new.key)
            if known and _is_newer(known, new):  # The reply to our own write came first.
                return
            self._stored[new.key] = new
            if not mirrored_uid(new):
                self._put(new)
        elif old:
            self._stored.pop(old.key, None)
            self._drop(old.metadata.uid, old)
        if (pod := new or old) and mirrored_uid(pod) and not self.runtime.leaves_alone(pod):
            self._reports.add(pod.key)

    def _put(self, pod: Pod) -> None:
        uid = pod.metadata.uid
        if worker := self._worker_of(uid):
            if self._update(worker, pod):
                self._retry_resizes()
        elif self.runtime.leaves_alone(pod):
            if not has_finished(pod):
                self._allocated.add(pod)
        elif has_finished(pod):
            self._release_resources(uid)
            self._start_worker(pod)
        elif not self._is_ready and self.runtime.keeps_running(pod):
            self._allocated.add(pod)
            self._steady[uid] = pod
        elif pod.status.start_time:  # An earlier kubelet admitted it.
            self._allocated.add(self._start_worker(as_allocated(pod)).pod)
            self._put(pod)
        elif self._node_status.is_shutting_down:
            self._start_worker(pod).end(PodFailure("NodeShutdown", _SHUTDOWN.message))
        elif failure := self._allocated.refusal(pod, self._node_status.node) or self.runtime.refusal(pod):
            self._start_worker(pod).end(failure)
        else:
            self._allocated.add(self._start_worker(pod).pod)

    def _start_worker(self, pod: Pod) -> PodWorker:
        wake = partial(self.pod_changed, pod.metadata.uid)
        worker = self._workers[pod.metadata.uid] = PodWorker(
            pod,
            self.runtime,
            self._pod_source,
            self.tasks,
            self.events,
            wake,
            self.level,
            self.settings.max_container_restart_seconds,
        )
        wake()
        return worker

    def _update(self, worker: PodWorker, pod: Pod) -> bool:
        """Give the worker the new pod, and tell whether that changes the resources that it is allocated."""
        uid = pod.metadata.uid
        before = self._allocated.share_of(uid)
        worker.update(self._granted(pod, worker.pod) if uid in self._allocated.pods else pod)
        self.pod_changed(uid)
        return self._allocated.share_of(uid) != before

    def _granted(self, pod: Pod, earlier: Pod) -> Pod:
        """Return the pod, with its earlier resources if there is no room for those that it now asks for."""
        if pod.spec is not earlier.spec and (shortage := self._allocated.shortage(pod, self.allocatable)):
            reason = "Infeasible" if AllocatedResources().shortage(pod, self.allocatable) else "Deferred"
            self._pending_resizes[pod.metadata.uid] = PodFailure(reason, shortage.message)
            pod = with_resources_of(pod, earlier)
        else:
            self._pending_resizes.pop(pod.metadata.uid, None)
        self._allocated.add(pod)
        return pod

    def _retry_resizes(self) -> None:
        """Grant the pending resizes that now fit.

        It starts over after each that fits: one that takes more CPU may give up memory.
        """
        while True:
            workers = (self._workers[uid] for uid in self._pending_resizes)
            waiting = [(worker, pod) for worker in workers if (pod := self._stored.get(worker.pod.key))]
            waiting.sort(key=lambda pair: resize_rank(pair[1]))
            if not any(self._update(worker, pod) for worker, pod in waiting):
                return

    def _drop(self, uid: str, last_seen: Pod | None = None) -> None:
        if worker := self._worker_of(uid):
            worker.pod = worker.pod.replace(metadata=last_seen.metadata) if last_seen else worker.pod
            worker.is_gone = True
            self.pod_changed(uid)
        self._release_resources(uid)

    def _release_resources(self, uid: str) -> None:
        self._pending_resizes.pop(uid, None)
        if self._allocated.remove(uid):
            self._retry_resizes()

    async def _sync(self, uid: str) -> Requeue | None:
        worker = self._workers.get(uid)
        if not worker or self._is_paused:
            return None
        if worker.is_removed:
            del self._workers[uid]
            self._reports.add(worker.pod.key)
            return None
        try:
            due = await (self._timed_sync(worker) if self.tasks.metrics.is_on else worker.sync())
        except RuntimeFailure:  # The Node's Ready condition tells of it.
            return Requeue(self._clock.now() + _RETRY)
        if worker.state and worker.state.has_ended():
            self._release_resources(uid)
        if worker.is_busy:
            self._reports.add_at(worker.pod.key, self._clock.now() + _report_delay(worker))
        else:
            self._reports.add(worker.pod.key)
        return Requeue(due) if due else None

    async def _timed_sync(self, worker: PodWorker) -> datetime | None:
        with self.tasks.metrics.timing(_SYNC_DURATION, "sync" if worker.state else "create"):
            return await worker.sync()

    async def _report(self, key: Key) -> None:
        stored = self._stored.get(key)
        static = next((pod for pod in self._static.values() if pod.key == key), None)
        if not stored:
            if static and self._node_status.node.metadata.uid:
                with ignoring("AlreadyExists"):
                    await self._client.create(mirror_of(static, self._node_status.node))
            return
        uid = mirrored_uid(stored) or stored.metadata.uid
        worker = self._worker_of(uid)
        if mirrored_uid(stored) and (not worker or stored.is_terminating):
            await self._client.delete(stored, grace_seconds=0)
        elif worker and (state := worker.state):
            if not has_finished(stored) or any(each.state.running for each in statuses_of(stored.status)):
                state = state.unready() if self._are_pods_unready else state
                host_ips = self.runtime.machine().ips
                status = pod_status(state, stored.status, host_ips, self._pending_resizes.get(uid), self.level)
                with ignoring("NotFound"):
                    reply = await self._client.patch_from(stored, stored.replace(status=status), "status")
                    if status.phase == "Running" and stored.status.phase == "Pending":
                        self.tasks.metrics.observe(_START_DURATION, stopwatch() - worker.first_seen)
                    if self._stored.get(key) is stored:
                        self._stored[key] = reply
            awaits_us = stored.metadata.deletion_grace_period_seconds or not stored.metadata.finalizers
            if stored.is_terminating and state.is_released and awaits_us:
                await self._client.delete(stored, grace_seconds=0)


def _shutdown_group(pod: Pod, periods: Mapping[int, int]) -> int:
    return max((each for each in periods if each <= (pod.spec.priority or 0)), default=min(periods))


def _report_delay(worker: PodWorker) -> timedelta:
    instances = worker.state.observed.instances if worker.state and not worker.state.is_ending() else {}
    is_swapping = any(
        instances[each.name][0].image != each.image for each in worker.pod.spec.containers if instances.get(each.name)
    )
    return _REPORT_DELAY_WITH_NEW_IMAGE if is_swapping else _REPORT_DELAY


def _is_newer(one: Pod, other: Pod) -> bool:
    versions = one.metadata.resource_version, other.metadata.resource_version
    return all(map(str.isdecimal, versions)) and int(versions[0]) > int(versions[1])
