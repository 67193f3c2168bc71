"""Finds the places in a seed where a value can be changed."""

from collections.abc import Iterator
from dataclasses import dataclass

from tools.parity.generate.seeds import Seed
from tools.parity.generate.shapes import Shape
from tools.parity.generate.values import ABSENT, Values
from tools.parity.trees import Json

Route = tuple[str | int, ...]
Change = tuple[Route, Json]
MAX_RECURSION = 2  # How often a type may stand inside itself; only a CustomResourceDefinition's schema does.


@dataclass(frozen=True, eq=False)
class Site:
    seed: Seed
    shape: Shape
    value: Json  # What is here before the change.
    route: Route = ()
    label: str = ""
    parents: tuple[Change, ...] = ()  # Valid values for what the seed lacks on the way here.
    within: tuple[str, ...] = ()  # The structs on the way here.

    def child(self, key: str | int) -> "Site":
        in_struct = self.shape.form == "struct"
        shape = self.shape.fields[key] if in_struct else self.shape.element
        label = f"{self.shape.name}.{key}" if in_struct else self.label
        within = (*self.within, self.shape.name) if in_struct else self.within
        return Site(self.seed, shape, get(self.value, key), (*self.route, key), label, self.parents, within)

    def holding(self, value: Json) -> "Site":
        parents = (*(change for change in self.parents if change[0] != self.route), (self.route, value))
        return Site(self.seed, self.shape, value, self.route, self.label, parents, self.within)

    def keys(self) -> list[str | int]:
        if self.shape.form == "struct":
            too_deep = self.within.count(self.shape.name) >= MAX_RECURSION
            return [] if too_deep or not isinstance(self.value, dict) else list(self.shape.fields)
        if self.shape.form == "array":
            return list(range(len(self.value)))
        return list(self.value) if self.shape.form == "map" else []

    def candidates(self, values: Values) -> list[Json]:
        found = [value for value in values.candidates(self.shape, self.label) if not same(value, self.value)]
        if self.value is ABSENT:
            return found
        repeated = [[*self.value, self.value[0]]] if self.shape.form == "array" and self.value else []
        return [*found, *repeated, ABSENT]


def every_site(site: Site, values: Values) -> Iterator[Site]:
    """All that the schema allows below a site. Missing parents are borrowed from the seeds, or made up."""
    if site.value is ABSENT:
        site = site.holding(values.valid(site.shape, site.label))
    for key in site.keys():  # noqa: SIM118
        parent = site
        if site.parents and site.shape.form == "struct" and key not in site.value:
            # In a union such as a volume, a field is valid only in place of the others.
            parent = site.holding(values.example_with(site.shape, key) or site.value)
        yield (child := parent.child(key))
        if child.shape.form in ("struct", "array", "map"):
            yield from every_site(child, values)


def own_sites(site: Site, minimal: Json) -> Iterator[Site]:
    """What a richer seed adds to the minimal one, and the neighbours whose rules that may change."""
    children = {key: site.child(key) for key in site.keys()}  # noqa: SIM118
    changed = [key for key, child in children.items() if not same(child.value, get(minimal, key))]
    has_switch = any(not isinstance(children[key].value, dict | list) for key in changed)
    for key, child in children.items():
        if key in changed or has_switch or minimal is ABSENT:
            yield child
        if key in changed and child.value is not ABSENT:
            yield from own_sites(child, get(minimal, key))


def same(one: Json, other: Json) -> bool:
    return type(one) is type(other) and one == other


def get(node: Json, key: str | int) -> Json:
    if isinstance(node, list):
        return node[key] if isinstance(key, int) and key < len(node) else ABSENT
    return node.get(key, ABSENT) if isinstance(node, dict) else ABSENT


def put(node: Json, route: Route, value: Json) -> Json:
    """A copy of `node` with `value` at the route. Whatever is in the way gives way."""
    if not route:
        return value
    key, child = route[0], put(get(node, route[0]), route[1:], value)
    if isinstance(key, int):
        items = node if isinstance(node, list) else []
        return [*items[:key], *([] if child is ABSENT else [child]), *items[key + 1 :]]
    fields = (node if isinstance(node, dict) else {}) | {key: child}
    return {name: held for name, held in fields.items() if held is not ABSENT}


def dotted(route: Route) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in route).lstrip(".")
