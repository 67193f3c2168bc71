"""Computes the exponential delay between retries."""


def back_off(failures: int, *, first: float, longest: float) -> float:
    """Return the seconds to wait after this many failures in a row: none after one, then `first`, then doubling."""
    return 0 if failures < 2 else min(first * 2.0 ** min(failures - 2, 60), longest)
