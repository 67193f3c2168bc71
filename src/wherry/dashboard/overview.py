"""What the page shows of the whole cluster, as the user has narrowed it."""

import heapq
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from wherry.api import conditions
from wherry.api.quantity import Quantity
from wherry.api.types.core import Event, Node
from wherry.dashboard.model import Model
from wherry.dashboard.rows import Row, Tone
from wherry.dashboard.tree import Tree
from wherry.explain.text import one_line

_NODES, _EVENTS = 8, 15
Usage = Mapping[str, Mapping[str, str]]  # By node and resource.


class Focus(msgspec.Struct, frozen=True):
    namespace: str = ""
    search: str = ""
    problems: bool = False
    lengths: dict[str, Annotated[int, msgspec.Meta(ge=0, le=5000)]] = {}  # Of the lists that were opened or shut.

    def admits(self, is_unwell: bool, *texts: str) -> bool:
        return (is_unwell or not self.problems) and self.search.strip().lower() in " ".join(texts).lower()


def overview(model: Model, focus: Focus, usage: Usage) -> dict[str, Any]:
    def is_wanted(row: Row) -> bool:
        owner = row.owner.name if row.owner else ""
        return focus.admits(row.is_unwell, f"{row.kind}/{row.name}", row.namespace, row.status, row.note, owner)

    rows = [row for row in model.rows.values() if focus.namespace in ("", row.namespace)]
    tree = Tree(rows, is_wanted if focus.search or focus.problems else None, focus.lengths)
    return {
        "version": model.version,
        "scope": model.namespace,
        "forbidden": model.forbidden,
        "stale": model.stale,
        "namespaces": sorted({row.namespace for row in model.rows.values()}),
        "pods": Counter(row.tone for row in rows if row.kind == "Pod"),
        "tree": [*tree.lines()],
        "nodes": _nodes(model, focus, usage),
        "events": _events(model, focus),
    }


def _health(node: Node) -> tuple[str, Tone]:
    if not conditions.is_true(node.status.conditions, "Ready"):
        return "NotReady", "bad"
    troubles = [each.type for each in node.status.conditions if each.type != "Ready" and each.status == "True"]
    troubles += ["Cordoned"] * node.spec.unschedulable
    return (troubles[0], "waiting") if troubles else ("Ready", "good")


def _nodes(model: Model, focus: Focus, usage: Usage) -> dict[str, Any]:
    health = {name: _health(node) for name, node in model.nodes.items()}
    wanted = [name for name, (status, tone) in health.items() if focus.admits(tone != "good", f"node/{name}", status)]
    wanted.sort(key=lambda name: (health[name][1] == "good", len(name), name))
    shown = []
    for name in wanted[: focus.lengths.get("nodes", _NODES)]:
        allocatable, used = model.nodes[name].status.allocatable, usage.get(name, {})
        load = {
            resource: {
                "requested": model.requested[name][resource] / 1000,
                "used": float(Quantity.parse(used[resource])) if resource in used else None,
                "total": float(allocatable.get(resource, 0)),
            }
            for resource in ("cpu", "memory", "pods")
        }
        shown.append({"name": name, "status": health[name][0], "tone": health[name][1], "load": load})
    return {"shown": shown, "more": len(wanted) - len(shown), "tones": Counter(tone for _, tone in health.values())}


def _events(model: Model, focus: Focus) -> dict[str, Any]:
    def is_wanted(event: Event) -> bool:
        about = event.involved_object
        texts = f"{about.kind}/{about.name}", event.reason, event.message
        return focus.namespace in ("", event.metadata.namespace) and focus.admits(event.type == "Warning", *texts)

    is_narrowed = focus.namespace or focus.search or focus.problems
    wanted = [entry for entry in reversed(model.events.values()) if not is_narrowed or is_wanted(entry[1])]
    shown = heapq.nlargest(focus.lengths.get("events", _EVENTS), wanted, key=lambda entry: entry[0])
    return {"shown": [event_line(*entry) for entry in shown], "more": len(wanted) - len(shown)}


def event_line(time: str, event: Event) -> dict[str, Any]:
    about = event.involved_object
    subject = {"api_version": about.api_version, "kind": about.kind, "namespace": about.namespace, "name": about.name}
    return {
        "time": time,
        "tone": "waiting" if event.type == "Warning" else "quiet",
        "reason": one_line(event.reason),
        "message": one_line(event.message),
        "count": event.series.count if event.series else event.count,
        "about": {key: one_line(text) for key, text in subject.items()},
    }
