"""Sees what changes do to a cluster, from its objects alone."""

from collections import defaultdict

from wherry.api import conditions
from wherry.api.types.apps import DaemonSet, Deployment, StatefulSet
from wherry.api.types.core import PersistentVolume, PersistentVolumeClaim, Pod, Service
from wherry.api.types.discovery import EndpointSlice

_WATCHED = (Pod, EndpointSlice, Service, Deployment, StatefulSet, DaemonSet, PersistentVolume, PersistentVolumeClaim)


def _name(obj):
    return obj.metadata.namespace, f"{obj.kind}/{obj.metadata.name}"


def _workload(pod):
    if not (owner := pod.controlled_by):
        return _name(pod)
    if owner.kind == "ReplicaSet":
        return pod.metadata.namespace, f"Deployment/{owner.name.rpartition('-')[0]}"
    return pod.metadata.namespace, f"{owner.kind}/{owner.name}"


class Watcher:
    """Its sets hold a namespace with a name like `Deployment/web`."""

    def __init__(self, informers):
        self._of = {cls: informers[cls] for cls in _WATCHED}
        self._harmed = set()

    async def synced(self):
        for informer in self._of.values():
            await informer.synced()

    def begin(self):
        self._first_pods, self._first_short = self._pods(), self.short_workloads()
        self._first_serving = self._serving()
        self._claims = list(self._of[PersistentVolumeClaim])
        self._deletable = {
            volume.metadata.name
            for volume in self._of[PersistentVolume]
            if volume.spec.persistent_volume_reclaim_policy == "Delete"
        }
        self._of[EndpointSlice].on_change(self._note_endpoints)
        self._of[Pod].on_change(self._note_preemption)

    def _pods(self):
        found = defaultdict(set)
        for pod in self._of[Pod]:
            if pod.spec.node_name and not pod.is_terminating:
                found[_workload(pod)].add(pod.metadata.uid)
        return found

    def _serving(self):
        ready = (each for each in self._of[EndpointSlice] if any(one.conditions.ready for one in each.endpoints))
        return {(each.metadata.namespace, each.metadata.labels["kubernetes.io/service-name"]) for each in ready}

    def _note_endpoints(self, *_):
        self._harmed |= {(namespace, f"Service/{name}") for namespace, name in self._first_serving - self._serving()}

    def _note_preemption(self, old, new):
        disruption = conditions.find((new or old).status.conditions, "DisruptionTarget")
        if disruption and disruption.reason == "PreemptionByScheduler":
            self._harmed.add(_workload(new or old))

    def short_workloads(self):
        short = set()
        for each in (*self._of[Deployment], *self._of[StatefulSet]):
            if min(each.status.ready_replicas, each.status.updated_replicas) < each.spec.replicas:
                short.add(_name(each))
        for each in self._of[DaemonSet]:
            if each.status.updated_number_scheduled < max(each.status.desired_number_scheduled, 1):
                short.add(_name(each))
        return short

    def workloads_on(self, node):
        on_node = {_workload(pod) for pod in self._of[Pod] if pod.spec.node_name == node}
        return {each for each in on_node if not each[1].startswith("DaemonSet/")}

    def results(self):
        """Return what is harmed, and the workloads whose pods have changed."""
        pods = self._pods()
        changed = {each for each in {*pods, *self._first_pods} if pods.get(each) != self._first_pods.get(each)}
        harmed = self._harmed | (self.short_workloads() - self._first_short)
        harmed |= {each for each in changed if each[1].startswith("Pod/")}
        for claim in self._claims:
            is_gone = not self._of[PersistentVolumeClaim].get(claim.metadata.name, claim.metadata.namespace)
            if is_gone and claim.spec.volume_name in self._deletable:
                harmed.add(_name(claim))
        return harmed, changed
