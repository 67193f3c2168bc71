"""The decision itself: from a pod and the fleet, the best node, or why there is none."""

from collections import Counter
from collections.abc import Mapping, Sequence

from wherry.api.types.core import Pod
from wherry.frozen import Frozen
from wherry.scheduler.fleet import Berth
from wherry.scheduler.plugins.base import Plugin, Unready, View
from wherry.scheduler.plugins.devices import Devices
from wherry.scheduler.plugins.images import ImageLocality
from wherry.scheduler.plugins.neighbours import Neighbours
from wherry.scheduler.plugins.nodes import Advised, NodeAffinity, Taints
from wherry.scheduler.plugins.resources import Resources
from wherry.scheduler.plugins.spread import SiblingSpread, Spread
from wherry.scheduler.plugins.volumes import Volumes

# A node's objections are those of the first that has any.
PLUGINS: tuple[type[Plugin], ...] = (
    Taints,
    NodeAffinity,
    Advised,
    Resources,
    Volumes,
    Spread,
    Neighbours,
    Devices,
    SiblingSpread,
    ImageLocality,
)
_ENOUGH_CANDIDATES = 100  # In a large cluster, a choice among so many is as good as one among all.


class Choice(Frozen):
    berth: Berth
    plugins: Sequence[Plugin]


class NoRoom(Frozen):
    message: str
    objectors: frozenset[type[Plugin]] = frozenset()
    plugins: Sequence[Plugin] = ()
    hopeful: Sequence[Berth] = ()  # Where it might fit if other pods left.


def first_objector(plugins: Sequence[Plugin], berth: Berth) -> tuple[Plugin, Sequence[str]] | None:
    for plugin in plugins:
        if objections := plugin.objections(berth):
            return plugin, objections
    return None


def choose(pod: Pod, view: View, start: int) -> Choice | NoRoom:
    """The search begins at `start` and wraps around, and the first of equals wins."""
    berths = view.fleet.berths
    if not berths:
        return NoRoom("no nodes available to schedule pods")
    concerned = [plugin for plugin in PLUGINS if plugin.concerns(pod, view)]
    try:
        plugins = [plugin(pod, view) for plugin in concerned]
        if (nominated := view.fleet.nominated(pod)) and not first_objector(plugins, nominated.as_seen_by(pod)):
            return Choice(nominated, plugins)
        return _search(pod, plugins, berths[start:] + berths[:start], view.advice.scores)
    except Unready as unready:
        return NoRoom(f"0/{len(berths)} nodes are available: {unready}.", frozenset(concerned))


def _search(
    pod: Pod, plugins: Sequence[Plugin], berths: Sequence[Berth], advised: Mapping[str, float]
) -> Choice | NoRoom:
    if advised:
        berths = sorted(berths, key=lambda berth: -advised.get(berth.name, 0))
    filters = [plugin for plugin in plugins if type(plugin).objections is not Plugin.objections]
    candidates: list[Berth] = []
    refusals: list[tuple[Berth, Plugin, Sequence[str]]] = []
    for berth in berths:
        if advised and candidates and advised.get(berth.name, 0) < advised.get(candidates[0].name, 0):
            break
        if refusal := first_objector(filters, berth.as_seen_by(pod) if berth.nominees else berth):
            refusals.append((berth, *refusal))
            continue
        candidates.append(berth)
        if len(candidates) == _ENOUGH_CANDIDATES:
            break
    if not candidates:
        counts = Counter(objection for _, _, objections in refusals for objection in objections)
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
        objectors = frozenset(type(plugin) for _, plugin, _ in refusals)
        hopeful = [berth for berth, plugin, _ in refusals if plugin.yields_to_preemption]
        return NoRoom(f"0/{len(berths)} nodes are available: {reasons}.", objectors, plugins, hopeful)
    totals = [0.0] * len(candidates)
    for plugin in plugins:
        if scores := plugin.scores(candidates):
            totals = [total + plugin.weight * score for total, score in zip(totals, scores, strict=True)]
    return Choice(candidates[totals.index(max(totals))], plugins)
