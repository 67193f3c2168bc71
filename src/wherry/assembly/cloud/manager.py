"""Starts a cluster's provider, its controllers and the autoscaler."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial

from wherry.addons.autoscaler.controller import Autoscaler, AutoscalingOptions
from wherry.assembly.cloud.local import LocalProvider
from wherry.assembly.cloud.snapshot import SchedulerSnapshot
from wherry.assembly.node_pool import Machines, NodePool
from wherry.client.context import Context
from wherry.cloud import NodeGroup, loader, marks
from wherry.cloud.guard import Cloud, CloudFailure
from wherry.config.cloud import EXTERNAL, LOCAL, AutoscalerSettings, CloudSettings
from wherry.config.errors import SetupError
from wherry.config.settings import Settings
from wherry.controllers.cloud import registry
from wherry.frozen import Frozen


def _groups(settings: CloudSettings) -> list[NodeGroup]:
    return [
        NodeGroup(
            name=name,
            min=group.min,
            max=group.max,
            capacity={resource: str(amount) for resource, amount in group.capacity.items()},
            labels=group.labels | ({marks.ZONE: group.zone} if group.zone else {}),
            taints=group.taints,
        )
        for name, group in settings.node_groups.items()
    ]


def _pace(settings: AutoscalerSettings) -> AutoscalingOptions:
    spans = (name for name in settings.__struct_fields__ if name.endswith("_seconds"))
    return AutoscalingOptions(
        idle_below=settings.idle_below,
        **{name.removesuffix("_seconds"): timedelta(seconds=getattr(settings, name)) for name in spans},
    )


def autoscale(context: Context, cloud: Cloud, settings: CloudSettings) -> None:
    Autoscaler(context, cloud, _pace(settings.autoscaler), partial(SchedulerSnapshot, context))


async def load(settings: CloudSettings, stack: AsyncExitStack) -> Cloud:
    """Load a provider from another package. Raises SetupError."""
    loading = loader.loaded(settings.provider, settings.options, _groups(settings), settings.timeout_seconds)
    try:
        return await stack.enter_async_context(loading)
    except CloudFailure as failure:
        raise SetupError(failure.message) from None


class CloudControllerManager(Frozen):
    settings: Settings
    section: CloudSettings
    source: Cloud | Machines | None  # None if the provider is external.

    @property
    def has_load_balancers(self) -> bool:
        if not self.source:
            return self.section.has_load_balancers
        return isinstance(self.source, Cloud) and self.source.has_load_balancers

    def lead(self, context_for: Callable[[str], Context]) -> None:
        settings, section, cloud = self.settings, self.section, self.source
        if not cloud:
            return
        if not isinstance(cloud, Cloud):
            provider = LocalProvider(context_for(LocalProvider.name), settings, _groups(section), cloud)
            cloud = Cloud(provider, section.timeout_seconds, lambda call: call(), None)
        registry.start(context_for, cloud, [plan.pods for plan in settings.address_plans()])
        if cloud.has_node_groups and settings.runs(Autoscaler.name):
            autoscale(context_for(Autoscaler.name), cloud, section)


async def prepare(settings: Settings, nodes: NodePool, stack: AsyncExitStack) -> CloudControllerManager:
    """Load the provider that the settings name, and start nothing yet. Raises SetupError."""
    section = settings.cloud
    assert section
    if section.provider == EXTERNAL:
        return CloudControllerManager(settings, section, None)
    if section.provider != LOCAL:
        cloud = await load(section, stack)
        if section.node_groups and not cloud.has_node_groups:
            raise SetupError(f"the cloud provider {section.provider} has no node groups. Drop cloud.node-groups")
        return CloudControllerManager(settings, section, cloud)
    return CloudControllerManager(settings, section, nodes.machines())
