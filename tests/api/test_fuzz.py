"""Whatever our own parsers are given, only their documented error comes out."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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

EXAMPLES = settings(max_examples=400)
ODD = ["", " ", "\n", "\0", "é", "٣", "²", "\U0001f600", "9" * 30, "9" * 5000, "-", "\\"]


def texts(words, most=12):
    """Random letters seldom get past a first token, so these are made of a language's own words."""
    return st.lists(st.sampled_from(words.split() + ODD), max_size=most).map("".join)


def documents(keys, leaves):
    scalars = st.sampled_from([None, True, 0, -1, 2**70, 1.5, "", *leaves.split()])
    return st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keys.split()), inner, max_size=3),
        max_leaves=12,
    )


TEXTS = {
    "quantity": (Quantity.parse, ValueError, "0 1 9 . + e E Ki Ei m n k e999999999 e-999999999"),
    "labels": (selectors.parse_labels, ApiError, "a b/c = == != ! in notin ( ) , < > 1"),
    "fields": (selectors.parse_fields, ApiError, r"a.b = == != , \, \= 1"),
    "schedule": (cron.parse, ValueError, "* / , ? 0 1 60 mon jan @every @daily 1h TZ=UTC *\x20 \x20*"),
    "time": (Time.parse, ValueError, "0000 2030 9999 -01-01T -13-32T 00:00:00 23:59:60 .5 Z +99:99 -23:59"),
    "yaml": (
        lambda text: yaml.parse_all(text, len),
        ApiError,
        "a : [ ] { } , &a *a << !!binary !!int ? | > ' \" # --- 0x 1e %YAML",
    ),
    "json": (lambda text: json.parse(text.encode(), len), ApiError, r'{ } [ ] , : "a" "\ud800" 1e999 NaN null 1'),
}


@pytest.mark.parametrize("language", TEXTS)
@EXAMPLES
@given(st.data())
def test_a_text_is_read_or_refused(language, data):
    parse, refusal, words = TEXTS[language]
    text = data.draw(texts(words) | st.lists(texts(words, 3), min_size=5, max_size=5).map(" ".join))
    try:
        assert parse(text) == parse(text)
    except refusal as error:
        assert str(error)  # noqa: PT017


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
expressions = st.recursive(
    st.sampled_from(ATOMS.split()),
    lambda inner: st.builds(
        lambda call, one, other, form: call.format(form.format(one), form.format(other)),
        st.sampled_from(CALLS.split()),
        inner,
        inner,
        st.sampled_from(["dyn({})", "({})"]),
    ),
    max_leaves=4,
)


@settings(max_examples=1500)
@given(
    expressions | texts("x . ( ) [ ] { } ? : , ' \" ''' r b \\u \\x 0x 1 1e . u in all has // &&"),
    documents("a b", "a"),
)
def test_an_expression_has_a_value_or_an_error_of_cel(source, value):
    def outcome():
        try:
            return repr(cel.Environment({"x": cel.DYN}).compile(source).evaluate({"x": value}))[:12]
        except cel.CelError as error:
            return str(error)

    assert outcome() == outcome()


POD = {
    "metadata": {"name": "a", "finalizers": ["x"]},
    "spec": {"containers": [{"name": "a", "ports": [{"containerPort": 1}]}]},
}
KEYS = "metadata spec containers ports name containerPort finalizers $patch $retainKeys $setElementOrder/containers"
KEYS += " $deleteFromPrimitiveList/finalizers $setElementOrder/finalizers"


@EXAMPLES
@given(st.sampled_from(["metadata", "spec"]), documents(KEYS, "a x delete replace merge"))
def test_a_patch_gives_a_pod_or_is_refused(part, patch):
    schema, original = schema_of(Pod), json.to_plain(POD)
    with suppress(ApiError, fieldpath.SchemaMismatch):
        patched = strategic.apply(original, {part: patch}, schema)
        compare(original, patched, schema)
        pod = json.from_plain(patched, Pod)
        assert protobuf.decode(protobuf.encode(pod), Pod).metadata.name == pod.metadata.name
    assert original == POD


@EXAMPLES
@given(documents('. f:a f: k:{"a":1} k:1 k:{ v:1 v:"a" v: i:0 x f', "a"))
def test_field_paths_are_read_back_or_refused(tree):
    with suppress(fieldpath.SchemaMismatch):
        found = fieldpath.decode(RawExtension(json.encode(tree)))
        assert fieldpath.decode(fieldpath.encode(found)) == found
        assert all(map(fieldpath.show, found))


@EXAMPLES
@given(
    st.lists(
        st.sampled_from([b"\x0a", b"\x12", b"\x08", b"\x42", b"\x00", b"\x02", b"\x04", b"\xff" * 9, b"\x0d"])
    ).map(b"".join)
)
def test_any_bytes_are_a_pod_or_refused(data):
    with suppress(ApiError):
        assert json.encode(protobuf.decode(data, Pod))
