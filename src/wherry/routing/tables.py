"""Merges the rules of one port into tables, so that a request costs two look-ups however many rules there are."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from wherry.routing import hosts
from wherry.routing.model import Match, Rule

Candidates = tuple[Rule, ...]  # To be tried in turn. Only the last can be one that always matches.
_LATE = {"Default": 1, "LastResort": 2}


class PathKey(NamedTuple):
    path: bytes
    is_exact: bool


def decoded(path: str) -> bytes:
    """Undo a path's percent-encoding, but for that of a slash, which is part of a segment."""
    return unquote_to_bytes(re.sub("%2[fF]", "%252F", path))


def is_conditional(match: Match) -> bool:
    """Tell whether a request can have the key of this match and still not meet it."""
    return bool(match.path_type == "Regex" or match.method or match.headers or match.query)


def _rank(rule: Rule, closeness: int) -> tuple[int, ...]:
    """Rank a rule as Gateway API does, of which an Ingress's order is a special case. The lowest wins."""
    match = rule.match
    is_regex = match.path_type == "Regex"
    return (
        _LATE.get(match.path_type, 0),
        closeness,
        match.path_type != "Exact",
        -(match.literal_length if is_regex else len(match.path)),
        -len(match.path) if is_regex else 0,
        not match.method,
        -len(match.headers),
        -len(match.query),
    )


def by_host(rules: Sequence[Rule], more_hosts: Iterable[str] = ()) -> dict[str, list[Rule]]:
    """Return the rules that apply under each host pattern, in order. A request takes the closest pattern.

    Of two rules with one rank, that which is given first stays first.
    """
    own: dict[str, list[Rule]] = defaultdict(list)
    for rule in rules:
        own[rule.host].append(rule)
    table = {}
    for pattern in dict.fromkeys(["", *own, *more_hosts, *(host for rule in rules for host in rule.except_hosts)]):
        wider = hosts.covering(pattern)
        found = [
            (_rank(rule, closeness), rule)
            for closeness, each in enumerate(wider)
            for rule in own.get(each, ())
            if not any(host in wider for host in rule.except_hosts)
        ]
        table[pattern] = [rule for _, rule in sorted(found, key=lambda pair: pair[0])]
    return table


def by_path(rules: Sequence[Rule]) -> dict[PathKey, Candidates]:
    """Return the candidates among one host's rules for each path. A request takes the longest key that it has."""
    places: dict[PathKey, list[int]] = defaultdict(list, {PathKey(b"", False): []})
    for place, rule in enumerate(rules):
        path = decoded(rule.match.path) if rule.match.path_type in ("Exact", "Prefix") else b""
        places[PathKey(path, rule.match.path_type == "Exact")].append(place)
    table = {}
    for key in places:
        segments = key.path.split(b"/")
        prefixes = {PathKey(b"/".join(segments[:size]), False) for size in range(len(segments) + 1)}
        covering = sorted(place for each in {key, *prefixes} for place in places.get(each, ()))
        table[key] = _until_certain(rules[place] for place in covering)
    return table


def _until_certain(rules: Iterable[Rule]) -> Candidates:
    found = []
    for rule in rules:
        found.append(rule)
        if not is_conditional(rule.match):
            break
    return tuple(found)
