from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherry import ApiError
from wherry.api import selectors
from wherry.api.jsonpath import JsonPath

LABELS = {"tier": "web", "rank": "3", "example.com/empty": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        (" tier = web , rank ", True),
        ("tier!=web", False),
        ("absent!=x,!absent,absent notin (x)", True),
        ("tier in(db, web)", True),
        ("example.com/empty=", True),
        ("example.com/empty in ()", True),
        ("rank>2,rank<4", True),
        ("tier>2", False),
    ],
)
def test_labels(text, matches):
    assert selectors.parse_labels(text).matches(LABELS) is matches


@pytest.mark.parametrize("text", ["a=b=c", "a in b", "a,", ",a", "a b", "a>b", "-a", "a=-", "!a=b", "a in (b c)"])
def test_malformed_labels(text):
    with pytest.raises(ApiError, match="unable to parse requirement"):
        selectors.parse_labels(text)


def test_a_field_value_can_hold_escaped_separators():
    assert selectors.parse_fields(r"a=x\,y\=z,b!=").matches({"a": "x,y=z", "b": "c"})


@given(st.text("ab1 ,=!()<>\\/in", max_size=20))
def test_any_text_parses_or_is_refused(text):
    for parse in (selectors.parse_labels, selectors.parse_fields):
        try:
            assert parse(text).matches(LABELS) in (True, False)
        except ApiError as error:
            assert error.code == 400  # noqa: PT017


@pytest.mark.parametrize(
    ("path", "found"),
    [
        (".a.b[0].n", 1),
        (".a.b[-1].n", 2),
        (".a.b[*].t", "x"),
        ('.a.b[?(@.t=="y")].n', 2),
        (".a.b[?(@.n > 1)].t", "y"),
        (r".c\.d", True),
        ("..t", "x"),
        (".a.b[5]", None),
    ],
)
def test_json_paths(path, found):
    assert JsonPath(path).first({"a": {"b": [{"n": 1, "t": "x"}, {"n": 2, "t": "y"}]}, "c.d": True}) == found


@given(st.text(".a[]*?()@=':-1", max_size=16))
def test_any_json_path_finds_a_part_or_is_refused(text):
    value = {"a": [{"a": 1}]}
    with suppress(ValueError):
        assert JsonPath(text).first(value) in (None, value, [{"a": 1}], {"a": 1}, 1)
