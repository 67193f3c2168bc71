"""Whatever our own parsers are given, only their documented error comes out.

The inputs are too short to need shrinking, and Hypothesis would take fifty times as long to make one as it takes to
parse it. So they come from a seeded generator.
"""

import random
from contextlib import suppress

import pytest

from wherry.api import cel, cron, selectors
from wherry.api.codecs import json, protobuf, yaml
from wherry.api.errors import ApiError
from wherry.api.managedfields import fieldpath
from wherry.api.managedfields.compare import compare
from wherry.api.patch import strategic
from wherry.api.quantity import Quantity
from wherry.api.schema import schema_of
from wherry.api.types.core import Pod
from wherry.api.values import RawExtension, Time

ODD = ["", " ", "\n", "\0", "é", "٣", "²", "\U0001f600", "9" * 30, "9" * 5000, "-", "\\"]


def check_each(make, check, count=2000):
    rng = random.Random(1)
    for _ in range(count):
        example = make(rng)
        try:
            check(example)
        except Exception as error:
            error.add_note(f"The input was {example!r}")
            raise


def text(rng, words, most=12):
    """Random letters seldom get past a first token, so this is made of a language's own words."""
    choices = words.split() + (ODD if rng.random() < 0.5 else [])
    return "".join(rng.choices(choices, k=rng.randint(0, rng.randint(1, most))))


def document(rng, keys, leaves, depth=4):
    shape = rng.choice([None, list, dict, dict]) if depth else None
    if not shape:
        return rng.choice([None, True, 0, -1, 2**70, 1.5, "", *leaves.split()])
    parts = [document(rng, keys, leaves, depth - 1) for _ in range(rng.randint(0, 3))]
    return parts if shape is list else {rng.choice(keys.split()): part for part in parts}


TEXTS = {
    "quantity": (Quantity.parse, ValueError, "0 1 9 . + e E Ki Ei m n k e999999999 e-999999999"),
    "labels": (selectors.parse_labels, ApiError, "a b/c = == != ! in notin ( ) , < > 1"),
    "fields": (selectors.parse_fields, ApiError, r"a.b = == != , \, \= 1"),
    "schedule": (cron.parse, ValueError, "* / , ? 0 1 60 mon jan @every @daily 1h TZ=UTC *\x20 \x20*"),
    "time": (Time.parse, ValueError, "0000-01-01T00:00:00 9999-12-31T23:59:59 2030-13-32T 23:59:60 .5 Z +99:99 -23:59"),
    "yaml": (
        lambda text: yaml.parse_all(text, len),
        ApiError,
        "a : [ ] { } , &a *a << !!binary !!int ? | > ' \" # --- 0x 1e %YAML",
    ),
    "json": (lambda text: json.parse(text.encode(), len), ApiError, r'{ } [ ] , : "a" "\ud800" 1e999 NaN null 1'),
}


@pytest.mark.parametrize("language", TEXTS)
def test_a_text_is_read_or_refused(language):
    parse, refusal, words = TEXTS[language]

    def make(rng):
        return text(rng, words) if rng.random() < 0.6 else " ".join(text(rng, words, 2) or "*" for _ in range(5))

    def check(example):
        try:
            assert parse(example) == parse(example)
        except refusal as error:
            assert str(error)  # noqa: PT017

    check_each(make, check)


ATOMS = "0 -1 9223372036854775807 1u 0.0 1e308 '' 'a' '%s' '(' b'x' true null x [] {} [1] ['a'] {'a':1} optional.none()"
ATOMS += " duration('1h') timestamp('9999-12-31T23:59:59Z') quantity('1Gi') ip('::1') cidr('10.0.0.0/8') url('/')"
CALLS = (
    "{0}+{1} {0}-{1} {0}*{1} {0}/{1} {0}%{1} {0}<{1} {0}=={1} {0}[{1}] {0}[?{1}] {0}?{1}:{0} -{0} [{0},{1}] {{{0}:{1}}}"
)
CALLS += " {0}.a {0}.?a {0}.all(y,{1}) {0}.map(y,{1}) {0}.sortBy(y,{1})"
CALLS += "".join(
    f" {name}({{0}})" for name in ("int", "uint", "double", "string", "bytes", "size", "type", "timestamp", "duration")
)
CALLS += "".join(
    f" {{0}}.{name}()" for name in ("sum", "min", "sort", "flatten", "distinct", "value", "asInteger", "getHours")
)
CALLS += "".join(
    f" {{0}}.{name}({{1}})" for name in ("matches", "format", "charAt", "substring", "split", "join", "add", "find")
)
TOKENS = "x . ( ) [ ] { } ? : , ' \" ''' r b \\u \\x 0x 1 1e . u in all has // &&"


def expression(rng, depth):
    if not depth:
        return rng.choice(ATOMS.split())
    form = rng.choice(["dyn({})", "({})"])
    return rng.choice(CALLS.split()).format(*(form.format(expression(rng, rng.randrange(depth))) for _ in range(2)))


def test_an_expression_has_a_value_or_an_error_of_cel():
    def make(rng):
        source = expression(rng, rng.randint(1, 3)) if rng.random() < 0.6 else text(rng, TOKENS)
        return source, document(rng, "a b", "a", depth=2)

    def outcome(source, value):
        try:
            return repr(cel.Environment({"x": cel.DYN}).compile(source).evaluate({"x": value}))[:12]
        except cel.CelError as error:
            return str(error)

    def check(example):
        assert outcome(*example) == outcome(*example)

    check_each(make, check, 1500)


POD = {
    "metadata": {"name": "a", "finalizers": ["x"]},
    "spec": {"containers": [{"name": "a", "ports": [{"containerPort": 1}]}]},
}
KEYS = "metadata spec containers ports name containerPort finalizers $patch $retainKeys $setElementOrder/containers"
KEYS += " $deleteFromPrimitiveList/finalizers $setElementOrder/finalizers"


def test_a_patch_gives_a_pod_or_is_refused():
    schema, original = schema_of(Pod), json.to_plain(POD)

    def check(patch):
        with suppress(ApiError, fieldpath.SchemaMismatch):
            patched = strategic.apply(original, patch, schema)
            compare(original, patched, schema)
            pod = json.from_plain(patched, Pod)
            assert protobuf.decode(protobuf.encode(pod), Pod).metadata.name == pod.metadata.name
        assert original == POD

    check_each(lambda rng: {rng.choice(["metadata", "spec"]): document(rng, KEYS, "a x delete replace merge")}, check)


def test_field_paths_are_read_back_or_refused():
    def check(tree):
        with suppress(fieldpath.SchemaMismatch):
            found = fieldpath.decode(RawExtension(json.encode(tree)))
            assert fieldpath.decode(fieldpath.encode(found)) == found
            assert all(map(fieldpath.show, found))

    check_each(lambda rng: document(rng, '. f:a f: k:{"a":1} k:1 k:{ v:1 v:"a" v: i:0 x f', "a"), check)


def test_any_bytes_are_a_pod_or_refused():
    pieces = [b"\x0a", b"\x12", b"\x08", b"\x42", b"\x00", b"\x02", b"\x04", b"\xff" * 9, b"\x0d"]

    def check(data):
        with suppress(ApiError):
            assert json.encode(protobuf.decode(data, Pod))

    check_each(lambda rng: b"".join(rng.choices(pieces, k=rng.randint(0, 12))), check)
