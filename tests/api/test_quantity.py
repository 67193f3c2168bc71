import pytest
from hypothesis import given
from hypothesis import strategies as st

from wherry.api.quantity import Quantity


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("0.5", "500m"),
        ("2000m", "2"),
        ("1500000", "1500k"),
        ("1.5Gi", "1536Mi"),
        ("0.1Ki", "102400m"),
        ("1024Mi", "1Gi"),
        ("1e3", "1e3"),
        ("12e-1", "1200e-3"),
        ("0.0000000001", "1n"),
        ("-0", "0"),
        ("1.250", "1.250"),
        ("100Ei", "9223372036854775807"),
    ],
)
def test_canonical_spelling(text, canonical):
    assert str(Quantity.parse(text)) == canonical


@pytest.mark.parametrize("text", ["", "1GB", "1K", "1 Gi", "1e", "1e99999999", "١", "9" * 500])  # noqa: RUF001
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="quantity"):
        Quantity.parse(text)


def test_arithmetic_is_exact_and_keeps_the_notation():
    assert str(Quantity() + Quantity.parse("1Gi") + Quantity.parse("512Mi")) == "1536Mi"
    assert Quantity.parse("0.1") * 3 == Quantity.parse("300m") > Quantity.parse("299999999n")
    assert (Quantity.parse("1001m").value, Quantity.parse("1n").milli) == (2, 1)


@given(st.integers(-(2**62) * 10**9, 2**62 * 10**9), st.sampled_from(["decimal", "binary", "exponent"]))
def test_any_amount_reads_back(nanos, notation):
    assert Quantity.parse(str(Quantity(nanos, notation))).nanos == nanos
