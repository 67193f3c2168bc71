"""Random edits of JSON documents, from which the bodies of requests are made."""

from collections.abc import Iterator
from random import Random

from tools.parity.generate.sites import Route, get, put
from tools.parity.generate.values import ABSENT
from tools.parity.trees import Json

_LIST_KEYS = ("name", "containerPort", "port", "mountPath", "type", "ip", "uid", "topologyKey")


def routes(node: Json, at: Route = ()) -> Iterator[Route]:
    """The route to each part of a document."""
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*at, key)
        yield from routes(child, (*at, key))


def value_at(node: Json, route: Route) -> Json:
    for key in route:
        node = get(node, key)
    return node


def _list_key(item: Json) -> str | None:
    return next((key for key in _LIST_KEYS if key in item), None) if isinstance(item, dict) else None


def _pick(document: Json, required: Json, rng: Random) -> Route:
    """A route below the top level, and mostly one that the smallest valid object lacks."""
    candidates = [route for route in routes(document) if route != ("metadata",)]
    optional = [route for route in candidates if value_at(required, route) is ABSENT]
    return rng.choice(optional if optional and rng.random() < 0.85 else candidates or [("spec",)])


def _other(value: Json, rng: Random) -> Json:
    """Another value of the same type."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice([value + 1, value + 1, 0, float(value)])
    if isinstance(value, str):
        return rng.choice("abc") if len(value) == 1 else value + "2"
    if isinstance(value, list) and value:
        item = rng.choice(value)
        key = _list_key(item)
        renamed = item | {key: _other(item[key], rng)} if key else _other(item, rng)
        return rng.choice([value[::-1], [*value, renamed], [renamed, *value], [renamed], [*value, renamed, item]])
    if isinstance(value, dict) and value:
        key = rng.choice(list(value))
        return value | {key: _other(value[key], rng)}
    return value


def edited(document: Json, required: Json, rng: Random) -> Json:
    """With a few parts removed, set to null, emptied or changed."""
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        route = _pick(document, required, rng)
        value = value_at(document, route)
        if value is ABSENT:
            continue
        draw = rng.random()
        if draw < 0.3 or (draw < 0.45 and isinstance(route[-1], int)):
            value = ABSENT
        elif draw < 0.45:
            value = None
        elif draw < 0.7 and isinstance(value, dict | list):
            value = type(value)()
        else:
            value = _other(value, rng)
        document = put(document, route, value)
    return document


def fragment(document: Json, required: Json, rng: Random) -> Json:
    """One branch of a document, with the keys of the list elements on the way to it."""

    def along(node: Json, route: Route) -> Json:
        if not route or not isinstance(node, dict | list) or get(node, route[0]) is ABSENT:
            return node
        branch = along(node[route[0]], route[1:])
        if isinstance(node, dict):
            return {route[0]: branch}
        item = node[route[0]]
        key = _list_key(item)
        return [{key: item[key]} | branch if key else branch]

    return along(document, _pick(document, required, rng))


def with_directives(patch: Json, rng: Random) -> Json:
    """With one or two directives of a strategic merge patch."""
    for _ in range(rng.choice([1, 1, 2])):
        parts = [
            route
            for route in routes(patch)
            if isinstance(value_at(patch, route), dict | list) and route != ("metadata",) and "$" not in str(route)
        ]
        if not parts:
            break
        route = rng.choice(parts)
        value = value_at(patch, route)
        if isinstance(value, list):
            patch = _with_list_directive(patch, route, rng)
        elif any(key.startswith("$") for key in value):
            continue
        elif not value or rng.random() < 0.5:
            patch = put(patch, route, value | {"$patch": rng.choice(["delete", "replace"])})
        else:
            patch = put(patch, route, value | {"$retainKeys": list(value)})
    return patch


def _with_list_directive(patch: Json, route: Route, rng: Random) -> Json:
    items = value_at(patch, route)
    if not items or isinstance(route[-1], int):
        return patch
    key = _list_key(items[0])
    if not isinstance(items[0], dict):
        if rng.random() < 0.5:
            patch = put(patch, (*route[:-1], f"$deleteFromPrimitiveList/{route[-1]}"), items[:1])
            return put(
                patch, route, [item for item in items if item != items[0]] or ABSENT
            )  # With both, upstream is random.
        order = items
    elif not key or rng.random() < 0.2:
        return put(patch, route, [*items, {"$patch": "replace"}])
    else:
        order = [{key: item[key]} for item in items if isinstance(item, dict) and key in item]
        if rng.random() < 0.4:
            patch = put(patch, route, [order[0] | {"$patch": "delete"}, *items[1:]])
            order = order[1:]
    if not order:
        return patch
    if rng.random() < 0.3:
        patch = put(patch, route, ABSENT)
        order = rng.sample(order, len(order))
    return put(patch, (*route[:-1], f"$setElementOrder/{route[-1]}"), order)


def json_patch(document: Json, required: Json, rng: Random) -> list[Json]:
    """Operations at the routes of a document that is like the stored object."""

    def pointer(route: Route) -> str:
        return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in route)

    operations = []
    for _ in range(rng.choice([1, 1, 2])):
        route = _pick(document, required, rng)
        route = route[: rng.choice([2, 3, len(route)])]
        value = value_at(document, route)
        if value is ABSENT:
            continue
        name = rng.choice(["add", "add", "replace", "replace", "remove", "test", "copy", "move"])
        operation = {"op": name, "path": pointer(route)}
        if name in ("copy", "move"):
            operation["from"] = pointer(_pick(document, required, rng))
        elif name != "remove":
            emptied = type(value)() if isinstance(value, dict | list) else None
            operation["value"] = rng.choice([value, value, _other(value, rng), emptied])
        operations.append(operation)
    return operations
