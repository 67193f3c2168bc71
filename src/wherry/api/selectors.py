"""Label and field selectors, from their text or from a `LabelSelector`."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, cast

from wherry.api import names
from wherry.api.errors import bad_request
from wherry.api.types.meta import LabelSelector
from wherry.frozen import Frozen

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]

_WORD = r"[^\s!=<>(),]"
_LABEL_TERM = re.compile(
    rf"""\s*(?: !\s*(?P<absent>{_WORD}++)
              | (?P<key>{_WORD}++) \s* (?: (?P<set>in|notin) \s* \( (?P<values>[^()]*) \)
                                         | (?P<sign>==|=|!=|<|>) \s* (?P<value>{_WORD}*+) )?
            ) \s* (?:,(?!\s*\Z)|\Z)""",
    re.VERBOSE,
)
_FIELD_TERM = re.compile(r"(?P<key>.*?)(?P<sign>!=|==|=)(?P<value>(?:[^\\,=]|\\[\\,=])*+)", re.DOTALL)
_OPERATORS: Mapping[str, Operator] = {
    "=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt",
}  # fmt: skip
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(Frozen):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    @property
    def is_pinned(self) -> bool:
        """Whether it allows exactly one value."""
        return self.operator == "In" and len(self.values) == 1

    def allows(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if len(self.values) != 1 or not all(_INTEGER.fullmatch(text or "") for text in (value, *self.values)):
            return False
        difference = int(value or 0) - int(self.values[0])
        return difference > 0 if self.operator == "Gt" else difference < 0


class Selector(Frozen):
    """A set of requirements that must all hold. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.requirements)

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (A generator would double the cost.)
            if not requirement.allows(labels.get(requirement.key)):
                return False
        return True

    def pinned(self) -> list[tuple[str, str]]:
        """Return the labels that every match has, each with its value."""
        return [(each.key, each.values[0]) for each in self.requirements if each.is_pinned]

    def only_value(self, key: str) -> str | None:
        """Return the one value that `key` must have, if there is one. An index can then find the matches."""
        return next((value for name, value in self.pinned() if name == key), None)


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))


def of_labels(labels: Mapping[str, str]) -> Selector:
    return Selector(tuple(Requirement(key, "In", (value,)) for key, value in labels.items()))


def of(selector: LabelSelector | None) -> Selector:
    """Convert a `LabelSelector`. An absent one matches nothing, and an empty one everything."""
    if selector is None:
        return NOTHING
    expressions = (Requirement(e.key, cast(Operator, e.operator), e.values) for e in selector.match_expressions)
    return Selector((*of_labels(selector.match_labels).requirements, *expressions))


def spell(selector: LabelSelector | None) -> str:
    """Return a selector's canonical text, as a Scale or a table shows it."""
    if selector is None:
        return ""
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [(key, f"{key}={value}") for key, value in selector.match_labels.items()]
    terms += [
        (e.key, forms.get(e.operator, "<error>").format(e.key, ",".join(sorted(e.values))))
        for e in selector.match_expressions
    ]
    return ",".join(text for _, text in sorted(terms, key=lambda term: term[0]))


def parse_labels(text: str) -> Selector:
    requirements = []
    position = 0 if text.strip() else len(text)
    while position < len(text):
        term = _LABEL_TERM.match(text, position)
        if not term:
            raise bad_request(
                f"unable to parse requirement {text[position:][:100]!r}: write key, !key, key=value, key!=value, "
                "key in (a,b) or key notin (a,b), with commas between"
            )
        requirements.append(_label_requirement(term))
        if problem := next(_problems(requirements[-1]), None):
            raise bad_request(f"unable to parse requirement {term[0].rstrip(',')[:100]!r}: {problem}")
        position = term.end()
    return Selector(tuple(requirements))


def _label_requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["set"]:
        return Requirement(term["key"], _OPERATORS[term["set"]], tuple(v.strip() for v in term["values"].split(",")))
    if term["sign"]:
        return Requirement(term["key"], _OPERATORS[term["sign"]], (term["value"],))
    return Requirement(term["key"], "Exists")


def _problems(requirement: Requirement) -> Iterator[str]:
    if problem := names.qualified_name(requirement.key):
        yield f"key: {problem}"
    for value in requirement.values:
        if problem := names.label_value(value):
            yield f"value: {problem}"
        if requirement.operator in ("Gt", "Lt") and not _INTEGER.fullmatch(value):
            yield "< and > compare with an integer"


def escaped(value: str) -> str:
    """Escape a value for use in a field selector."""
    return re.sub(r"[\\,=]", r"\\\g<0>", value)


def parse_fields(text: str) -> Selector:
    requirements = []
    for part in re.findall(r"(?:[^\\,]|\\.?)+", text, re.DOTALL):
        term = _FIELD_TERM.fullmatch(part)
        if not term or "=" in term["key"]:
            raise bad_request(f"invalid selector: {part[:100]!r}: write field=value or field!=value")
        if term["key"] or term["value"]:
            value = re.sub(r"\\(.)", r"\1", term["value"])
            requirements.append(Requirement(term["key"], _OPERATORS[term["sign"]], (value,)))
    return Selector(tuple(requirements))
