"""Holds the pods that fit no node, until a change may help them.

Pods that the scheduler cannot tell apart wait as a group. A change wakes only the first of each, and the next follows
if that one finds a place. So a thousand replicas that wait cost as much as one.
"""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field

from wherry.api.codecs import json
from wherry.api.pods import claim_names
from wherry.api.types.core import Pod
from wherry.api.types.objects import Key
from wherry.scheduler.framework import Plugin

Reason = type[Plugin] | None  # The plugin that has refused a pod. Every pod is also filed under None.


def signature(pod: Pod) -> Hashable:
    """Return a value that is equal for two pods only if every plugin judges them alike."""
    spec = pod.spec
    if claim_names(pod) or spec.resource_claims or pod.status.extended_resource_claim_status:
        return pod.key
    # Each pod's token volume has a name of its own, and no volume but a claim's bears on where it fits.
    containers, init_containers = (
        tuple(container.replace(volume_mounts=()) for container in each)
        for each in (spec.containers, spec.init_containers)
    )
    spec = spec.replace(volumes=(), containers=containers, init_containers=init_containers, hostname="")
    return json.encode([pod.metadata.namespace, pod.metadata.labels, spec])


@dataclass(eq=False)
class _Group:
    signature: Hashable
    example: Pod
    message: str  # Why its pods do not fit, as their conditions say.
    keys: dict[Key, None] = field(default_factory=dict)  # The one that has waited longest comes first.
    is_woken: bool = False


class UnschedulablePods:
    def __init__(self, enqueue: Callable[[Key], object]) -> None:
        self._enqueue = enqueue
        self._groups: dict[Hashable, _Group] = {}
        self._group_of: dict[Key, _Group] = {}
        self._by_reason: dict[Reason, dict[_Group, None]] = {}

    def add(self, pod: Pod, signature: Hashable, reasons: Collection[type[Plugin]], message: str = "") -> None:
        """Note that a pod has just been refused. Its group need not be tried again, unless the message has changed."""
        group = self._groups.get(signature) or _Group(signature, pod, message)
        if self._group_of.get(pod.key) is not group:
            self.remove(pod.key)
        self._groups[signature] = self._group_of[pod.key] = group
        group.keys[pod.key] = None
        self._unfile(group)
        for reason in (None, *reasons):
            self._by_reason.setdefault(reason, {})[group] = None
        if group.is_woken and message != group.message:
            group.message = message
            for key in group.keys:
                if key != pod.key:
                    self._enqueue(key)
        group.is_woken = False

    def remove(self, key: Key, *, has_found_room: bool = False) -> None:
        if not (group := self._group_of.pop(key, None)):
            return
        del group.keys[key]
        if not group.keys:
            del self._groups[group.signature]
            self._unfile(group)
        elif group.is_woken or has_found_room:
            self._wake(group)

    def wake(self, reason: Reason, may_help: Callable[[Pod], bool] | None = None) -> None:
        for group in self._by_reason.get(reason, ()):
            if not may_help or may_help(group.example):
                self._wake(group)

    def _wake(self, group: _Group) -> None:
        group.is_woken = True
        self._enqueue(next(iter(group.keys)))

    def _unfile(self, group: _Group) -> None:
        for groups in self._by_reason.values():
            groups.pop(group, None)
