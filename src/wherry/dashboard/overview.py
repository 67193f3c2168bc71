"""What the page shows of the whole cluster, as the user has narrowed it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from wherry.api.types.core import Event, Node
from wherry.api.types.objects import CustomObject
from wherry.client.events import times_seen
from wherry.dashboard.focus import Focus, Search
from wherry.dashboard.model import Model
from wherry.dashboard.rows import STATES, Row
from wherry.dashboard.tree import Tree
from wherry.dashboard.usage import Usage
from wherry.explain.text import one_line

_NODES, _EVENTS = 8, 15
_SHOWN_KINDS = (*STATES, Event, CustomObject)


def overview(model: Model, focus: Focus, usage: Usage) -> dict[str, Any]:
    search, namespace = Search(focus.search), focus.namespace or model.mirror.namespace

    def is_wanted(row: Row) -> bool:
        if focus.problems and not row.trouble:
            return False
        texts = row.status, row.note, row.trouble, row.owner.name if row.owner else ""
        return not search or search.matches(row.kind, row.namespace, row.name, row.labels, *texts)

    nodes = [row for row in model.rows.values() if isinstance(row.object, Node)]
    others = [row for row in model.rows.values() if namespace in ("", row.namespace) and type(row.object) is not Node]
    rows = [row for row in others if row.is_always_listed or row.trouble or (search and is_wanted(row))]
    tree = Tree(rows, model.rows, is_wanted if search or focus.problems else None, focus.lengths)
    forbidden = [resource for kind in _SHOWN_KINDS for resource in model.mirror.forbidden if resource.type is kind]
    return {
        "scope": model.mirror.namespace,
        "forbidden": [resource.plural for resource in forbidden],
        "namespaces": sorted({row.namespace for row in model.rows.values()} - {""}),
        "pods": Counter(row.tone for row in rows if row.kind == "Pod"),
        "tree": [line | {"usage": usage.of(line.get("uid", ""))} for line in tree.lines()],
        "nodes": _nodes(model, [*filter(is_wanted, nodes)], focus, usage) | {"tones": Counter(n.tone for n in nodes)},
        "events": _events(model, focus, search),
    }


def _nodes(model: Model, wanted: Sequence[Row], focus: Focus, usage: Usage) -> dict[str, Any]:
    shown = []
    in_order = sorted(wanted, key=lambda row: (not row.trouble, len(row.name), row.name))
    for row in in_order[: focus.lengths.get("nodes", _NODES)]:
        assert isinstance(row.object, Node)
        used = usage.of(row.uid) or {}
        load = {
            resource: {
                "requested": model.requested[row.name][resource] / 1000,
                "used": used[resource][-1] if resource in used else None,
                "total": float(row.object.status.allocatable.get(resource, 0)),
            }
            for resource in ("cpu", "memory", "pods")
        }
        shown.append(row.line() | {"load": load, "usage": used or None})
    return {"shown": shown, "more": len(wanted) - len(shown)}


def _events(model: Model, focus: Focus, search: Search) -> dict[str, Any]:
    def is_wanted(event: Event) -> bool:
        if focus.namespace not in ("", event.metadata.namespace) or (focus.problems and event.type != "Warning"):
            return False
        about = event.involved_object
        labels = row.labels if (row := model.rows.get(about.uid)) else {}
        return not search or search.matches(
            about.kind, about.namespace, about.name, labels, event.reason, event.message
        )

    is_narrowed = focus.namespace or search or focus.problems
    wanted = [entry for entry in model.events if is_wanted(entry[1])] if is_narrowed else model.events
    shown = wanted[: focus.lengths.get("events", _EVENTS)]
    return {"shown": [event_line(*entry) for entry in shown], "more": len(wanted) - len(shown)}


def event_line(time: str, event: Event) -> dict[str, Any]:
    about = event.involved_object
    group = about.api_version.rpartition("/")[0]
    subject = {"group": group, "kind": about.kind, "namespace": about.namespace, "name": about.name}
    return {
        "uid": event.metadata.uid,
        "time": time,
        "tone": "waiting" if event.type == "Warning" else "quiet",
        "reason": one_line(event.reason),
        "message": one_line(event.message),
        "count": times_seen(event),
        "about": {key: one_line(text) for key, text in subject.items()},
    }
