"""YAML as Kubernetes reads it, which is neither 1.1 nor 1.2: `n` is false, `1e3` a number, and a date a string."""

import base64
import binascii
import re
import struct
from collections.abc import Iterator, Mapping
from json import detect_encoding
from typing import Any

import yaml

from wherry.api.codecs.json import DEEPEST_NESTING, Notice
from wherry.api.errors import ApiError, bad_request
from wherry.api.values import Json
from wherry.frozen import Frozen

MOST_ALIASED_VALUES = 200_000

_WORDS: dict[str, Json] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_COMMON_MISTAKES = (
    (r" *\t", "a tab indents this line, where YAML allows only spaces"),
    (r"[^\"'#]*(:|^ *-?)\xa0", "a no-break space stands where YAML needs a plain one"),
    (r"```", "a Markdown fence is no part of YAML. Remove it"),
    (r"\s*(//|/\*)", "neither JSON nor YAML has such a comment. Remove it"),
)
_LARGEST_SINGLE = 3e38
_TOO_DEEP = f"values may be nested at most {DEEPEST_NESTING} deep"
_INTEGER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|0[oO]?([0-7]+)|0[bB]([01]+)|([1-9][0-9]{0,19}|0))")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_TYPED: dict[str, tuple[type, ...]] = {
    f"tag:yaml.org,2002:{name}": types
    for name, types in (("int", (int,)), ("float", (int, float)), ("bool", (bool,)), ("null", (type(None),)))
}


class Document(Frozen):
    value: Json
    line: int
    lines: Mapping[str, int]  # Of each key, by a path such as `spec.containers[0].name`.


def text_of(data: bytes) -> str:
    """Decode a file's text, also if it has a byte-order mark or is in UTF-16."""
    try:
        return data.decode(detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise bad_request(f"line {line}: the text is not UTF-8. Save it as UTF-8") from None


def parse_all(text: str, notice: Notice, *, as_server: bool = False) -> list[Document]:
    """Return the documents that are not empty. Raises a 400 that names the line."""
    events = yaml.parse(text, yaml.CBaseLoader)
    documents = []
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                first: Any = next(events)
                reader = _Reader(events, notice, text if as_server else None)
                if (value := reader.value(first, "", 0)) is not None:
                    documents.append(Document(value, first.start_mark.line + 1, reader.lines))
                if as_server:  # It reads the first document, even an empty one, and no further.
                    break
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line if mark else 0
        problem = _TOO_DEEP if "nesting depth" in (error.problem or "") else error.problem
        raise bad_request(_common_mistake(text, line) or f"line {line + 1}: {problem}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise bad_request(f"the YAML cannot be parsed: {' '.join(str(error).split())}") from None
    return documents


def _common_mistake(text: str, line: int) -> str | None:
    """Look for a common, hard-to-see mistake on the line where parsing stopped, or on the one before."""
    lines = text.split("\n")
    for index in range(min(line, len(lines) - 1), max(line - 2, -1), -1):
        for pattern, problem in _COMMON_MISTAKES:
            if re.match(pattern, lines[index]):
                return f"line {index + 1}: {problem}"
    return None


def parse(data: bytes, notice: Notice) -> Json:
    """Parse the first document as the API server does: a key that overrides a merged one is a duplicate."""
    documents = parse_all(text_of(data), notice, as_server=True)
    return documents[0].value if documents else None


def refuse_duplicate(duplicate: str) -> None:
    raise bad_request(f"{duplicate}. Keep only one")


def parse_file(data: bytes) -> Document:
    """Parse a settings file, refusing a duplicate key or a second document. An empty file is an empty map."""
    first, *others = parse_all(text_of(data), refuse_duplicate) or [Document({}, 1, {})]
    if others:
        raise bad_request(f"line {others[0].line}: the file must hold exactly one document")
    return first


def _resolve(text: str) -> Json:
    """Return the value of an unquoted scalar."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > 400:
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        sign, *forms = integer.groups()
        number = next(int(sign + form, base) for form, base in zip(forms, (16, 8, 2, 10), strict=True) if form)
        if -(2**63) <= number < 2**64:
            return number
    if _FLOAT.fullmatch(digits) and abs(real := float(digits)) < float("inf"):
        return int(real) if real.is_integer() and abs(real) < 2**63 else real
    return text


class _Reader:
    """Builds one document from the parser's events."""

    def __init__(self, events: Iterator[Any], notice: Notice, strict_text: str | None) -> None:
        """Read from `events`. Given the text that they come from, it is as strict as the API server."""
        self.events, self.notice, self.strict_text = events, notice, strict_text
        self.anchors: dict[str, Json] = {}
        self.lines: dict[str, int] = {}
        self.aliased = 0

    def value(self, event: Any, at: str, depth: int) -> Json:
        if depth > DEEPEST_NESTING:
            raise _refusal(event, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _refusal(event, f"*{event.anchor} names no anchor above it")
            return self.copy(self.anchors[event.anchor], event, depth)
        if isinstance(event, yaml.ScalarEvent):
            self.check_escapes(event)
            value = _scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, f"{at}[{index}]", depth + 1) for index, item in enumerate(self.members())]
        else:
            value = self.mapping(at, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def check_escapes(self, event: Any) -> None:
        if self.strict_text and event.style == '"':
            written = self.strict_text[event.start_mark.index : event.end_mark.index]
            if "\\/" in written.replace("\\\\", ""):
                raise _refusal(event, "Kubernetes does not know the escape \\/. Write a plain /")

    def members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, at: str, depth: int) -> dict[str, Json]:
        mapping: dict[str, Json] = {}
        written: set[str] = set()
        for event in self.members():
            key = self.value(event, at, depth)
            if key is None or isinstance(key, dict | list):
                raise _refusal(event, "a key must be text or a number. If this is a template, render it first")
            key = _key_text(key)
            path = f"{at}.{key}" if at else key
            value = self.value(next(self.events), path, depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _refusal(event, "<< merges a map, or a list of maps")
                    for merged_key in source if self.strict_text else ():
                        self.note_key(merged_key, written, event)
                    mapping |= source
                continue
            self.note_key(key, written, event)
            self.lines[path] = event.start_mark.line + 1
            mapping[key] = value
        return mapping

    def note_key(self, key: str, written: set[str], event: Any) -> None:
        if key in written:
            self.notice(f'line {event.start_mark.line + 1}: key "{key}" already set in map')
        written.add(key)

    def copy(self, value: Json, alias: Any, depth: int) -> Json:
        self.aliased += 1 + (len(value) // 64 if isinstance(value, str) else 0)
        if self.aliased > MOST_ALIASED_VALUES or depth > DEEPEST_NESTING:
            raise _refusal(alias, f"aliases may expand to at most {MOST_ALIASED_VALUES} values, {DEEPEST_NESTING} deep")
        if isinstance(value, dict):
            return {self.copy(key, alias, depth): self.copy(child, alias, depth + 1) for key, child in value.items()}
        return [self.copy(item, alias, depth + 1) for item in value] if isinstance(value, list) else value


def _key_text(key: Json) -> str:
    """Convert a key to text. Kubernetes writes a float in the fewest digits that single precision needs."""
    if isinstance(key, bool):
        return str(key).lower()
    if not isinstance(key, float) or abs(key) > _LARGEST_SINGLE:
        return str(key)
    single = struct.pack("f", key)
    spellings = (f"{key:.{digits}g}" for digits in range(1, 18))
    return next(text for text in spellings if struct.pack("f", float(text)) == single)


def _scalar(event: Any) -> Json:
    if event.tag == "tag:yaml.org,2002:binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except (binascii.Error, ValueError):
            raise _refusal(event, "a !!binary value must be base64") from None
    if event.tag in _TYPED or not (event.tag or event.style):
        if _NOT_FINITE.fullmatch(event.value):
            raise _refusal(event, f"JSON has no number {event.value}. Put it in quotes if it is text")
        value = _resolve(event.value)
        if event.tag and type(value) not in _TYPED[event.tag]:
            raise _refusal(event, f"{event.value!r} is not a !!{event.tag.rpartition(':')[2]}")
        return value
    return event.value


def _refusal(event: Any, why: str) -> ApiError:
    return bad_request(f"line {event.start_mark.line + 1}: {why}")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    style = '"' if not isinstance(_resolve(text), str) else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def encode(value: Json) -> bytes:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, width=2**20, encoding="utf-8")
