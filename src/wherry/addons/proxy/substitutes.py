"""What is served in place of a part that the proxy refuses. Pure."""

from collections.abc import Iterator

from wherry.frozen import replace
from wherry.routing.model import Backend, Match, Part, Reply

_CLOSED = ((1, Backend(Reply(503, "this route is not served: see its events and its status"))),)


def _has_regex(match: Match) -> bool:
    return match.path_type == "Regex" or any(each.is_regex for each in (*match.headers, *match.query))


def substitutes(part: Part, last_good: Part | None) -> Iterator[tuple[Part, str]]:
    """Yield what could stand in for the part, the closest first, each with a sentence for its owner."""
    uncertified = tuple(replace(each, certificates=()) for each in part.listeners)
    if last_good:
        # The new rules come first, since they may have gained a guard.
        yield replace(part, listeners=last_good.listeners), "Its last good certificates are served"
        yield last_good, "Its last good version is served"
    yield replace(part, listeners=uncertified), "An untrusted certificate stands in"
    # Its paths keep their places, or a wider rule to the same Service would let their requests in.
    kept = (rule for rule in part.rules if not _has_regex(rule.match))
    closed = tuple(replace(rule, backends=_CLOSED) for rule in kept)
    yield Part(part.created, uncertified, closed), "It answers 503"
    yield Part(part.created), "It is not served"
