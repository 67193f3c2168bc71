"""Lets the autoscaler try changes by the scheduler's own rules."""

from collections.abc import Collection

from wherry.api.pods import has_finished
from wherry.api.types.apps import DaemonSet
from wherry.api.types.core import Container, Node, Pod
from wherry.client.context import Informers
from wherry.controllers.workloads.daemonset.sites import Daemon, Trait
from wherry.scheduler.choice import PLUGINS, first_objector
from wherry.scheduler.fleet import Fleet
from wherry.scheduler.plugins.base import Unready, View


def _as_admitted(container: Container) -> Container:
    """Default a container's requests to its limits, as happens to a pod and not to a template."""
    wishes = container.resources
    return container.replace(resources=wishes.replace(requests={**wishes.limits, **wishes.requests}))


class SchedulerSnapshot:
    def __init__(self, informers: Informers) -> None:
        self._fleet, self._now = Fleet(), informers.tasks.clock.now()
        self._view = View(self._fleet, informers)
        self._daemons = [Daemon(each, "") for each in informers[DaemonSet] if not each.is_terminating]
        self._names: set[str] = set()
        for node in informers[Node]:
            self.restore_node(node)
        for pod in informers[Pod]:
            if not has_finished(pod) and (name := pod.spec.node_name or pod.status.nominated_node_name):
                self.put(pod, name)

    def add_node(self, node: Node) -> None:
        name = node.metadata.name
        self.restore_node(node)
        for daemon in self._daemons:
            if Trait.DESIRED in daemon.survey(node, (), self._now).traits:
                pod = daemon.pod_for(name).with_metadata(uid=f"{daemon.daemon_set.metadata.uid} on {name}")
                init, main = (
                    tuple(map(_as_admitted, each)) for each in (pod.spec.init_containers, pod.spec.containers)
                )
                self.put(pod.replace(spec=pod.spec.replace(init_containers=init, containers=main)), name)

    def remove_node(self, name: str) -> None:
        if name in self._names:  # The Node may have gone while the provider was being asked.
            self._names.remove(name)
            self._fleet.remove_node(name)

    def restore_node(self, node: Node) -> None:
        self._names.add(node.metadata.name)
        self._fleet.put_node(node)

    def find_room(self, pod: Pod, rather_not: Collection[str] = ()) -> str | None:
        try:
            plugins = [plugin(pod, self._view) for plugin in PLUGINS if plugin.concerns(pod, self._view)]
            berths = sorted(self._fleet.berths, key=lambda berth: berth.name in rather_not)
            return next((berth.name for berth in berths if not first_objector(plugins, berth)), None)
        except Unready:
            return None

    def put(self, pod: Pod, node_name: str) -> None:
        self._fleet.put_pod(pod, node_name)
