"""Counts that are given as a number or as a percentage."""


def scaled(count_or_percent: int | str | None, total: int, *, round_up: bool) -> int:
    if not isinstance(count_or_percent, str):
        return count_or_percent or 0
    hundredths = int(count_or_percent.removesuffix("%")) * total
    return -(-hundredths // 100) if round_up else hundredths // 100
