"""Filters and scores the nodes for one pod, to find the best node or the reasons why there is none."""

from collections import Counter
from collections.abc import Mapping, Sequence

from wherry.api.types.core import Pod
from wherry.frozen import Frozen
from wherry.scheduler.cache import NodeInfo
from wherry.scheduler.framework import Gated, Handle, Plugin, Unschedulable
from wherry.scheduler.plugins.dynamicresources.plugin import DynamicResources
from wherry.scheduler.plugins.extender import ExtenderFilter
from wherry.scheduler.plugins.imagelocality import ImageLocality
from wherry.scheduler.plugins.interpodaffinity import InterPodAffinity
from wherry.scheduler.plugins.nodeaffinity import NodeAffinity
from wherry.scheduler.plugins.nodedeclaredfeatures import NodeDeclaredFeatures
from wherry.scheduler.plugins.noderesources import NodeResourcesBalancedAllocation, NodeResourcesFit
from wherry.scheduler.plugins.podtopologyspread import DefaultPodTopologySpread, PodTopologySpread
from wherry.scheduler.plugins.tainttoleration import TaintToleration
from wherry.scheduler.plugins.volumebinding import VolumeBinding

# A node is reported with the reasons of the first filter that refuses it.
PLUGINS: tuple[type[Plugin], ...] = (
    TaintToleration,
    NodeAffinity,
    NodeDeclaredFeatures,
    ExtenderFilter,
    NodeResourcesFit,
    VolumeBinding,
    PodTopologySpread,
    InterPodAffinity,
    DynamicResources,
    DefaultPodTopologySpread,
    NodeResourcesBalancedAllocation,
    ImageLocality,
)
_ENOUGH_CANDIDATES = 100  # In a large cluster, a choice among so many is as good as one among all.


class ScheduleResult(Frozen):
    node_info: NodeInfo
    plugins: Sequence[Plugin]


class FitError(Frozen):
    message: str
    failed_plugins: frozenset[type[Plugin]] = frozenset()
    plugins: Sequence[Plugin] = ()
    preemptible: Sequence[NodeInfo] = ()  # Where it might fit if other pods left.
    is_gated: bool = False


def run_filters(plugins: Sequence[Plugin], node_info: NodeInfo) -> tuple[Plugin, Sequence[str]] | None:
    for plugin in plugins:
        if objections := plugin.filter(node_info):
            return plugin, objections
    return None


def schedule_pod(pod: Pod, handle: Handle, start: int) -> ScheduleResult | FitError:
    """Choose a node for the pod. The search begins at `start` and wraps around, and the first of equals wins."""
    node_infos = handle.cache.node_infos
    if not node_infos:
        return FitError("no nodes available to schedule pods")
    enabled = [plugin for plugin in PLUGINS if plugin.applies_to(pod, handle)]
    try:
        plugins = [plugin(pod, handle) for plugin in enabled]
        if (nominated := handle.cache.nominated(pod)) and not run_filters(plugins, nominated.as_seen_by(pod)):
            return ScheduleResult(nominated, plugins)
        return _search(pod, plugins, node_infos[start:] + node_infos[:start], handle.extender_result.scores)
    except Unschedulable as error:
        message = f"0/{len(node_infos)} nodes are available: {error}."
        return FitError(message, frozenset(enabled), is_gated=isinstance(error, Gated))


def _search(
    pod: Pod, plugins: Sequence[Plugin], node_infos: Sequence[NodeInfo], extender_scores: Mapping[str, float]
) -> ScheduleResult | FitError:
    if extender_scores:
        node_infos = sorted(node_infos, key=lambda node_info: -extender_scores.get(node_info.name, 0))
    filters = [plugin for plugin in plugins if type(plugin).filter is not Plugin.filter]
    candidates: list[NodeInfo] = []
    refusals: list[tuple[NodeInfo, Plugin, Sequence[str]]] = []
    for node_info in node_infos:
        if (
            extender_scores
            and candidates
            and extender_scores.get(node_info.name, 0) < extender_scores.get(candidates[0].name, 0)
        ):
            break
        if refusal := run_filters(filters, node_info.as_seen_by(pod) if node_info.nominated_pods else node_info):
            refusals.append((node_info, *refusal))
            continue
        candidates.append(node_info)
        if len(candidates) == _ENOUGH_CANDIDATES:
            break
    if not candidates:
        counts = Counter(objection for _, _, objections in refusals for objection in objections)
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
        failed_plugins = frozenset(type(plugin) for _, plugin, _ in refusals)
        preemptible = [node_info for node_info, plugin, _ in refusals if plugin.yields_to_preemption]
        return FitError(f"0/{len(node_infos)} nodes are available: {reasons}.", failed_plugins, plugins, preemptible)
    totals = [0.0] * len(candidates)
    for plugin in plugins:
        if scores := plugin.score(candidates):
            totals = [total + plugin.weight * score for total, score in zip(totals, scores, strict=True)]
    return ScheduleResult(candidates[totals.index(max(totals))], plugins)
