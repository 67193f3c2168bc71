"""Reads, changes and compares JSON trees by dotted paths."""

import json
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import Any

import yaml

Json = Any
SHORTHANDS = {key: f"metadata.{key}" for key in ("name", "labels", "annotations", "finalizers", "ownerReferences")}


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    """YAML as Kubernetes tools read it: dates and a lone `=` stay strings."""


for _tag in ("timestamp", "value"):
    Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", Loader.construct_yaml_str)


def locate(node: Json, path: Sequence[str]) -> Iterator[tuple[Json, Any]]:
    """Yield (container, key) for each match. A segment is a glob over keys or indexes, or `field=glob`."""
    head, *rest = path
    name, is_filter, wanted = head.partition("=")
    if isinstance(node, dict) and head.isalnum():  # The usual case, which needs no scan.
        if head in node:
            yield from locate(node[head], rest) if rest else [(node, head)]
        return
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in list(children):
        if is_filter:
            matches = isinstance(child, dict) and fnmatchcase(str(child.get(name)), wanted)
        else:
            matches = fnmatchcase(str(key), head)
        if matches:
            yield from locate(child, rest) if rest else [(node, key)]


def select(node: Json, path: str) -> list[Json]:
    """The values at a path; a final `.#` counts the elements there instead."""
    if path.endswith(".#"):
        return [sum(len(found or ()) for found in select(node, path[:-2]))]
    return [container[key] for container, key in locate(node, path.split("."))]


def remove(node: Json, path: str) -> None:
    """Delete what is at a path, and the maps that this leaves empty."""
    segments = path.split(".")
    found = list(locate(node, segments))
    for container, key in reversed(found):
        del container[key]
    if found and len(segments) > 1:
        for container, key in list(locate(node, segments[:-1])):
            if isinstance(container, dict) and container[key] in ({}, []):
                del container[key]


def overlay(base: Json, changes: dict[str, Json], shorthands: dict[str, str], *, null_deletes: bool) -> Json:
    """Set each dotted key of `changes` in `base`."""
    for dotted, value in changes.items():
        head, *rest = dotted.split(".")
        *parents, last = [*{**SHORTHANDS, **shorthands}.get(head, head).split("."), *rest]
        node = base
        for segment in parents:
            node = node[int(segment)] if isinstance(node, list) else node.setdefault(segment, {})
        if isinstance(node, list):
            node[int(last) : int(last) + 1] = [value]
        elif value is None and null_deletes:
            node.pop(last, None)
        else:
            node[last] = value
    return base


def map_strings(node: Json, convert: Callable[[str], Json]) -> Json:
    if isinstance(node, dict):
        return {convert(str(key)): map_strings(value, convert) for key, value in node.items()}
    if isinstance(node, list):
        return [map_strings(value, convert) for value in node]
    return convert(node) if isinstance(node, str) else node


def maps_in(node: Json) -> Iterator[dict[str, Json]]:
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        if isinstance(child, dict | list):
            yield from maps_in(child)


def canonical(node: Json) -> str:
    return json.dumps(node, sort_keys=True, separators=(",", ":"))


def sort_lists(node: Json) -> Json:
    if isinstance(node, dict):
        return {key: sort_lists(value) for key, value in node.items()}
    return sorted(map(sort_lists, node), key=canonical) if isinstance(node, list) else node


def brief(node: Json) -> str:
    text = "nothing" if node is ... else canonical(node)
    return text if len(text) <= 200 else text[:197] + "..."


def first_difference(reference: Json, subject: Json, at: str = "") -> str | None:
    pairs: list[tuple[Any, Json, Json]]
    if isinstance(reference, dict) and isinstance(subject, dict):
        pairs = [(key, reference.get(key, ...), subject.get(key, ...)) for key in {**reference, **subject}]
    elif isinstance(reference, list) and isinstance(subject, list):
        pairs = [(index, *pair) for index, pair in enumerate(zip_longest(reference, subject, fillvalue=...))]
    elif type(reference) is type(subject) and reference == subject:
        return None
    else:
        return f"{at.lstrip('.')}: reference has {brief(reference)}, subject has {brief(subject)}"
    return next(filter(None, (first_difference(a, b, f"{at}.{key}") for key, a, b in pairs)), None)
