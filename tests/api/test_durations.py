import pytest

from wherry.api import durations


@pytest.mark.parametrize(
    ("text", "nanoseconds"),
    [
        ("0", 0),
        ("-0", 0),
        ("+5s", 5_000_000_000),
        ("-1m30s", -90_000_000_000),
        ("1s1h1s", 3_602_000_000_000),
        (".5s", 500_000_000),
        ("1.s", 1_000_000_000),
        ("1.001ms", 1_001_000),
        ("1us1\N{MICRO SIGN}s1\N{GREEK SMALL LETTER MU}s", 3000),
        ("1.9ns", 1),
        ("0.3333333333333333333333h", 1_199_999_999_999),
        ("9223372036854775807ns", 2**63 - 1),
    ],
)
def test_a_duration_is_read_to_the_nanosecond(text, nanoseconds):
    assert durations.nanoseconds(text) == nanoseconds


@pytest.mark.parametrize(
    "text", ["", "-", "5", "00", "s", ".s", "1d", "1S", "1 s", " 1s", "1s\n", "1m-1s", "--1s", "1e3s", "1m30", "٣s"]
)
def test_what_is_not_in_the_syntax_is_refused(text):
    with pytest.raises(ValueError, match="a duration such as"):
        durations.nanoseconds(text)


def test_a_setting_is_read_in_seconds():
    assert durations.seconds("1m.25s") == 60.25


@pytest.mark.parametrize("text", ["-1s", "soon"])
def test_a_setting_that_is_negative_or_malformed_is_named(text):
    with pytest.raises(ValueError, match=f"'{text}' is not a duration"):
        durations.seconds(text)
