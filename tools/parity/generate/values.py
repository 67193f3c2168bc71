"""Chooses the valid, empty, boundary and wrong values to try in a field."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import yaml

from tools.parity import DATA
from tools.parity.generate.seeds import Seed
from tools.parity.generate.shapes import Shape
from tools.parity.trees import Json, Loader, canonical, map_strings

ABSENT: Any = ...  # As a value, it removes the field.
LONG_LIST = 65  # One more than the usual limits of 8, 16, 32 and 64.


class Values:
    """A field is known by its label, `Type.field`, which the elements of a list or map share."""

    def __init__(self, seeds: Iterable[Seed]) -> None:
        self.pools = map_strings(yaml.load((DATA / "values.yaml").read_text(), Loader), stretch)
        self.structs: dict[str, list[Json]] = defaultdict(list)  # What the seeds hold, by type name.
        self.scalars: dict[str, list[Json]] = defaultdict(list)  # Likewise, by label.
        self.keys: dict[str, list[str]] = defaultdict(list)
        self.known: dict[tuple[str, str], list[Json]] = {}
        for seed in seeds:
            self.harvest(seed.shape, "", seed.object)
        for examples in self.structs.values():
            examples.sort(key=lambda example: len(canonical(example)))

    def harvest(self, shape: Shape, label: str, value: Json) -> None:
        if shape.form == "struct" and isinstance(value, dict):
            self.structs[shape.identity].append(value)
            for name, child in value.items():
                self.harvest(shape.fields[name], f"{shape.name}.{name}", child)
        elif shape.form in ("array", "map"):
            self.keys[label] += value if shape.form == "map" else ()
            for child in value.values() if shape.form == "map" else value:
                self.harvest(shape.element, label, child)
        else:
            self.scalars[label].append(value)

    def example_with(self, shape: Shape, field: str) -> Json | None:
        """The smallest struct of this type in any seed that sets the field."""
        return next((example for example in self.structs[shape.identity] if field in example), None)

    def valid(self, shape: Shape, label: str) -> Json:
        """A small value that is likely to be accepted."""
        match shape.form:
            case "struct":
                if example := next(filter(None, self.structs[shape.identity]), None):
                    return example
                return {name: self.valid(shape.fields[name], f"{shape.name}.{name}") for name in shape.required}
            case "array":
                return [self.valid(shape.element, label)]
            case "map":
                return {self.map_keys(label)[0]: self.valid(shape.element, label)}
        return self.scalar(shape, label)[0]

    def candidates(self, shape: Shape, label: str) -> list[Json]:
        """Everything to try, whatever the field holds now."""
        if (key := (label, shape.identity or shape.form)) not in self.known:
            valid = self.valid(shape, label)
            match shape.form:
                case "struct":
                    found = [valid, {}, valid | {"unknown": 1}, []]
                case "array":
                    found = [valid, [], valid * 2, valid * LONG_LIST, [None], {}]
                case "map":
                    found = [{}, *({name: self.valid(shape.element, label)} for name in self.map_keys(label)), []]
                case _:
                    found = self.scalar(shape, label)
            self.known[key] = distinct([*found, None])
        return self.known[key]

    def scalar(self, shape: Shape, label: str) -> list[Json]:
        usual = self.pools["forms"][shape.form]
        if shape.enum:
            return [*self.scalars[label][:1], *filter(None, shape.enum), "", "Other", shape.enum[-1].swapcase(), 1]
        special = matching(self.pools["fields"].get(shape.form, {}), label)
        if shape.form == "string" and not special:
            special = self.pools["names"]
        return [*distinct(self.scalars[label])[:6], *special, *usual]

    def map_keys(self, label: str) -> list[str]:
        return [*self.keys[label], *(matching(self.pools["keys"], label) or self.pools["label keys"])]


def matching(pools: dict[str, list[Json]], label: str) -> list[Json]:
    return next((pool for pattern, pool in pools.items() if re.search(f"(?:{pattern})$", label)), [])


def distinct(values: Iterable[Json]) -> list[Json]:
    return list({canonical(value): value for value in values}.values())


def stretch(text: str) -> str:
    """Write out each `<a*64>`."""
    return re.sub(r"<([^<*]+)\*(\d+)>", lambda match: match[1] * int(match[2]), text)
