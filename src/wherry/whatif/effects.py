"""`Effects`: turns what has happened in a copy into findings."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from datetime import timedelta

from wherry.api.errors import ApiError
from wherry.api.pods import has_finished, is_active
from wherry.api.subjects import Subject
from wherry.api.types.core import Node, PersistentVolumeClaim, Pod, Service
from wherry.api.types.objects import Key, Object, Of
from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.copies.placeholders import needs_of
from wherry.explain import why
from wherry.explain.text import counted, elapsed, listed, sentence
from wherry.whatif.draining import Drain
from wherry.whatif.findings import Finding, finding
from wherry.whatif.observer import Dip, Observer, Stop
from wherry.whatif.workloads import TYPES, Shortfall, Workloads
from wherry.whatif.writes import Write

Sized = tuple[Finding, int]  # With how much of it there is, to compare it with a copy that was left alone.
_MOST_EXPLAINED = 200
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_NOTHING = Shortfall(0, 0, 0)
_KEEP_A_POD = "Roll out so that an old pod stays until a new one is ready, which takes a second replica or a surge"
_SPREAD_THE_PODS = "Run more replicas, spread them over the nodes, and give them a disruption budget"
_CAUSES = {
    "preempted": "preempted on {} by a pod of higher priority",
    "evicted": "evicted from {} by the drain",
    "tainted": "evicted from {}, which is gone or has a taint",
    "lost": "lost with {}",
    "deleted": "deleted on {}",
}


def _stopping(stops: Collection[Stop]) -> str:
    """Say which pods stopped, and how."""
    by_cause = defaultdict(list)
    for stop in stops:
        by_cause[stop.cause].append(stop.pod)
    sentences = []
    for cause, pods in by_cause.items():
        names = listed((pod.metadata.name for pod in pods), 3)
        nodes = listed(sorted({pod.spec.node_name or "no node" for pod in pods}), 3)
        sentences.append(f"{names} {'is' if len(pods) == 1 else 'are'} {_CAUSES[cause].format(nodes)}.")
    return " ".join(sentences)


class Effects:
    """Make it before the change, as it keeps the state to compare with."""

    def __init__(self, plane: ControlPlane, workloads: Workloads, observer: Observer) -> None:
        self._plane, self._lister = plane, plane.server.registry
        self._workloads, self._observer = workloads, observer
        self._first_shortfalls = workloads.shortfalls(workloads.pods(), (), plane.tasks.clock.now())
        self._explained = 0

    async def findings(self, writes: Sequence[Write], drain: Drain, undecided: Collection[Subject]) -> list[Sized]:
        """Return the findings, but for harm to the `undecided` workloads, whose fate the copy cannot tell."""
        pods = self._workloads.pods()
        deleted = {write.subject for write in writes if write.verb == "delete"}
        found = [
            *self._control_plane(),
            *[each async for each in self._shortfalls(pods, undecided)],
            *[each async for each in self._endpoints(undecided)],
            *[each async for each in self._drains(drain)],
            *[each async for each in self._of_writes(writes, pods)],
        ]
        for workload in {**self._observer.stops, **self._observer.new_pods}:
            if workload not in deleted:
                found += self._of_pods(workload, pods.get(workload, []), undecided)
        return found

    async def why(self, of: Of[Object], namespace: str, name: str) -> str:
        """Return the root causes of an object's state, and what to do, or nothing if it is healthy."""
        self._explained += 1
        if self._explained > _MOST_EXPLAINED:
            return f"Only the first {_MOST_EXPLAINED} findings are explained."
        try:
            explanation = await why.why(self._plane.client, of, name, namespace, self._plane.tasks.clock.now())
        except ApiError as error:
            return str(error)
        lines: list[str] = []
        for cause in explanation.root_causes[:3]:
            lines += (cause.summary, *(f"  {detail}" for detail in cause.details[:2]))
            lines += [f"What to do: {sentence(cause.remedy)}"] * bool(cause.remedy)
        return "\n".join(dict.fromkeys(lines))

    def _control_plane(self) -> Iterator[Sized]:
        members = [node.metadata.name for node in self._lister.peek_all(Node) if _CONTROL_PLANE in node.metadata.labels]
        lost = [name for name in members if name in self._observer.lost]
        if lost and 2 * len(lost) >= len(members):
            state = f"is lost, and with it the control plane: {len(lost)} of its {counted(len(members), 'node')}"
            cause = "Without a majority of those nodes nothing is rescheduled, so the other findings are the best case"
            yield finding(Subject("Node", "", lost[0]), "ControlPlaneLost", state, cause), 1

    async def _shortfalls(self, pods: dict[Subject, list[Pod]], undecided: Collection[Subject]) -> AsyncIterator[Sized]:
        shortfalls = self._workloads.shortfalls(pods, self._observer.lost, self._plane.tasks.clock.now())
        for workload, now in shortfalls.items():
            first = self._first_shortfalls.get(workload, _NOTHING)
            pending = sum(is_active(pod) and not pod.spec.node_name for pod in pods.get(workload, ()))
            is_rolling_out = now.outdated > max(first.outdated, now.missing)
            if workload in undecided or not (is_rolling_out or now.missing > first.missing):
                continue
            if is_rolling_out:
                reason, size = "RolloutStalled", now.outdated
                state = f"stalls in its rollout, with {now.outdated} of {counted(now.wanted, 'pod')} not updated"
            else:
                reason, size = "PodsPending" if pending else "PodsMissing", now.missing
                state = f"ends with {max(now.wanted - now.missing, 0)} of {counted(now.wanted, 'pod')} ready"
                state += f", and {pending} Pending" * bool(pending)
            cause = await self.why(TYPES[workload.kind], workload.namespace, workload.name)
            yield finding(workload, reason, state, cause or _stopping(self._stops_of(workload))), size

    def _stops_of(self, workload: Subject) -> list[Stop]:
        return list(self._observer.stops.get(workload, {}).values())

    async def _endpoints(self, undecided: Collection[Subject]) -> AsyncIterator[Sized]:
        for key, dip in self._observer.dips.items():
            service = self._lister.peek(Service, key[1], key[0])
            backends = self._observer.first_backends(key)
            is_undecided = any(self._workloads.of(pod) in undecided for pod in backends)
            if service and not service.is_terminating and dip.fewest < dip.before and not is_undecided:
                yield await self._of_service(key, dip, backends), dip.before - dip.fewest

    async def _of_service(self, key: Key, dip: Dip, backends: Sequence[Pod]) -> Finding:
        subject, last = Subject("Service", *key), len(self._observer.endpoints(key))
        stops = [stop for pod in backends if (stop := self._observer.stop_of(pod))]
        cause = _stopping(stops)
        if dip.fewest:
            state = f"falls from {counted(dip.before, 'ready endpoint')} to {dip.fewest}, and ends with {last}"
            return finding(subject, "FewerEndpoints", state, cause or "It selects fewer pods")
        if not last:
            cause = f"{cause}\n{await self.why(Service, *key)}".strip()
            return finding(subject, "NoEndpoints", f"ends with no ready endpoint, of {dip.before}", cause)
        now = self._plane.tasks.clock.now()
        span = elapsed(now - timedelta(seconds=dip.seconds_without), now)
        is_rollout = all(stop.cause == "deleted" for stop in stops)
        cause += f"\nWhat to do: {_KEEP_A_POD if is_rollout else _SPREAD_THE_PODS}"
        return finding(subject, "NoEndpoints", f"has no ready endpoint for about {span}, and ends with {last}", cause)

    async def _drains(self, drain: Drain) -> AsyncIterator[Sized]:
        for node in drain.nodes:
            blocked: dict[Subject, list[Pod]] = defaultdict(list)
            for pod in drain.remaining(node):
                blocked[self._workloads.of(pod)].append(pod)
            for workload, pods in blocked.items():
                refusal = drain.refusals.get(pods[0].metadata.uid)
                causes = [cause.message for cause in refusal.causes] or [refusal.message] if refusal else []
                cause = " ".join(causes) or await self.why(Pod, *pods[0].key)
                state = f"holds up the drain of {node}, with {counted(len(pods), 'pod')}"
                yield finding(workload, "DrainBlocked", state, cause), len(pods)
            if blocked:
                count = sum(map(len, blocked.values()))
                cause = f"The pods are those of {listed(map(str, blocked), 5)}"
                state = f"is never drained: it keeps {counted(count, 'pod')}"
                yield finding(Subject("Node", "", node), "DrainStalled", state, cause), count

    async def _of_writes(self, writes: Sequence[Write], pods: dict[Subject, list[Pod]]) -> AsyncIterator[Sized]:
        for verb, subject, resource, before, refusal in writes:
            if refusal:
                yield finding(subject, "Refused", f"is refused: the {verb} gets {refusal.code}", refusal.message), 1
            elif (
                verb == "delete"
                and resource
                and await self._plane.client.find(resource, subject.name, subject.namespace)
            ):
                cause = await self.why(resource, subject.namespace, subject.name)
                yield finding(subject, "DeletionStalled", "stays in its deletion", cause), 1
            elif verb == "delete" and (users := _users_of(subject, pods)):
                cause = f"The pods of {listed(map(str, users), 5)} run on, but could not start again"
                yield finding(subject, "StillNeeded", "is deleted while pods need it", cause), 1
            elif verb == "delete" and not (isinstance(before, PersistentVolumeClaim) and before.spec.volume_name):
                yield finding(subject, "Deleted", "is deleted", "The change deletes it"), 1

    def _of_pods(self, workload: Subject, pods: Sequence[Pod], undecided: Collection[Subject]) -> Iterator[Sized]:
        """Tell what has become of one workload's pods, whether or not it ends well."""
        stops = self._stops_of(workload)
        new = self._observer.new_pods.get(workload, {})
        started = [pod for pod in pods if pod.metadata.uid in new and pod.spec.node_name and not pod.is_terminating]
        started = [pod for pod in started if workload.kind == "Job" or not has_finished(pod)]
        nodes = listed(sorted({pod.spec.node_name for pod in started}), 3)
        preempted = [stop for stop in stops if stop.cause == "preempted"]
        forced = [stop for stop in stops if stop.cause != "deleted"]
        is_there = self._workloads.find(workload) is not None
        is_mirror_pod = any(stop.pod.controlled_by and stop.pod.controlled_by.kind == "Node" for stop in stops)
        if preempted:
            yield (
                finding(workload, "Preempted", f"has {counted(len(preempted), 'pod')} preempted", _stopping(preempted)),
                len(preempted),
            )
        elif workload.kind == "Pod" and forced and not is_mirror_pod and workload not in undecided:
            yield finding(workload, "PodLost", "is lost, and nothing makes it again", _stopping(forced)), 1
        elif stops and not is_there and not forced:
            yield finding(workload, "Deleted", "is deleted", "Its owner or its namespace is deleted"), 1
        elif forced and started:
            moved = min(len(forced), len(started))
            yield (
                finding(workload, "PodsMoved", f"has {counted(moved, 'pod')} moved to {nodes}", _stopping(forced)),
                moved,
            )
        elif stops and started:
            state = f"has {counted(len(stops), 'pod')} replaced by {len(started)}"
            yield (
                finding(workload, "PodsRestarted", state, f"{_stopping(stops)} The new ones are on {nodes}"),
                len(stops),
            )
        elif stops and not forced:
            yield (
                finding(workload, "PodsRemoved", f"has {counted(len(stops), 'pod')} removed", _stopping(stops)),
                len(stops),
            )
        elif started and workload.kind != "CronJob":
            yield (
                finding(workload, "PodsAdded", f"gets {counted(len(started), 'new pod')}", f"They run on {nodes}"),
                len(started),
            )


def _users_of(subject: Subject, pods: dict[Subject, list[Pod]]) -> list[Subject]:
    """Return the workloads that cannot start a pod without this Secret, ConfigMap or ServiceAccount."""

    def uses(pod: Pod) -> bool:
        needed = [(need.type.__name__, need.name) for need in needs_of(pod)]
        return (subject.kind, subject.name) in (*needed, ("ServiceAccount", pod.spec.service_account_name))

    nearby = ((workload, own) for workload, own in pods.items() if workload.namespace == subject.namespace)
    return [workload for workload, own in nearby if any(is_active(pod) and uses(pod) for pod in own)]
