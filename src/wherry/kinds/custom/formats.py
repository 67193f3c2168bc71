"""The string formats that a schema can ask for. Any other format is only a note, and allows everything."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from datetime import date

from wherry.api import names

Check = Callable[[str], object]


def _like(pattern: str) -> Check:
    return re.compile(pattern, re.ASCII).fullmatch


def _parsed_by(parse: Callable[[str], object]) -> Check:
    def check(text: str) -> bool:
        try:
            parse(text)
        except ValueError:
            return False
        return True

    return check


def _uuid(version: str = "[0-9a-f]", variant: str = "[0-9a-f]") -> Check:
    return _like(rf"(?i)[0-9a-f]{{8}}-?[0-9a-f]{{4}}-?{version}[0-9a-f]{{3}}-?{variant}[0-9a-f]{{3}}-?[0-9a-f]{{12}}")


def _is_date(text: str) -> object:
    return re.fullmatch(r"\d{4}-\d\d-\d\d", text) and _parsed_by(date.fromisoformat)(text)


def _is_date_time(text: str) -> object:
    day, _, time = text.upper().partition("T")
    return _is_date(day) and re.fullmatch(r"([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?(Z|[+-]\d\d:\d\d)", time)


def _parse_duration(text: str) -> object:
    from wherry.api.cel import EvalError, times

    try:
        return times.parse_schema_duration(text)
    except EvalError as error:
        raise ValueError from error


def _has_checksum(pattern: str, weigh: Callable[[int, int, int], int], modulus: int) -> Check:
    """`weigh` takes a digit, its place from the left, and its place from the right."""

    def check(text: str) -> bool:
        digits = re.sub(r"[\s-]", "", text)
        values = [10 if digit == "X" else int(digit) for digit in digits] if _like(pattern)(digits) else []
        return bool(values) and sum(weigh(v, i, len(values) - 1 - i) for i, v in enumerate(values)) % modulus == 0

    return check


_isbn10 = _has_checksum(r"\d{9}[\dX]", lambda digit, left, _: digit * (left + 1), 11)
_isbn13 = _has_checksum(r"\d{13}", lambda digit, left, _: digit * (3 if left % 2 else 1), 10)
_BYTE = r"\s*(?:25[0-5]|2[0-4]\d|1?\d?\d)\s*"
_HOST_LABEL = r"(?i:[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?)"

# By name, without its dashes.
FORMATS: Mapping[str, Check] = {
    "bsonobjectid": _like(r"[0-9a-fA-F]{24}"),
    "byte": _like(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/][A-Za-z0-9+/=])"),
    "cidr": lambda text: re.search(r"/\d+\Z", text) and _parsed_by(ipaddress.ip_interface)(text),
    "creditcard": _has_checksum(r"\d{13,16}", lambda digit, _, right: sum(divmod(digit * (1 + right % 2), 10)), 10),
    "date": _is_date,
    "datetime": _is_date_time,
    "duration": _parsed_by(_parse_duration),
    "email": _like(r"(?:[^<>@]*+<[^\s<>@]++@[^\s<>@]++>|[^\s<>@]++@[^\s<>@]++)"),
    "hexcolor": _like(r"#?(?:[0-9a-fA-F]{3}){1,2}"),
    "hostname": _like(rf"(?=.{{1,255}}\Z)(?:{_HOST_LABEL}|(?:{_HOST_LABEL}\.)+[a-zA-Z]{{2,63}})"),
    "ipv4": _parsed_by(ipaddress.IPv4Address),
    "ipv6": _parsed_by(ipaddress.IPv6Address),
    "isbn": lambda text: _isbn10(text) or _isbn13(text),
    "isbn10": _isbn10,
    "isbn13": _isbn13,
    "k8slongname": lambda text: not names.dns_subdomain(text),
    "k8sshortname": lambda text: not names.dns_label(text),
    "mac": _like(
        r"(?i)[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1){4}(?:(?:[0-9a-f]{2}\1){2})?[0-9a-f]{2}|(?:[0-9a-f]{4}\.){2,3}[0-9a-f]{4}"
    ),
    "rgbcolor": _like(rf"rgb\({_BYTE},{_BYTE},{_BYTE}\)"),
    "ssn": _like(r"\d{3}[- ]\d{2}[- ]\d{4}"),
    "uri": _like(r"(?:/|[a-zA-Z][-+.a-zA-Z0-9]*:)[^\x00-\x1f]*"),
    "uuid": _uuid(),
    "uuid3": _uuid("3"),
    "uuid4": _uuid("4", "[89ab]"),
    "uuid5": _uuid("5", "[89ab]"),
}
