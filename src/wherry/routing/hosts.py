"""Patterns of host names.

A pattern is a name, or `?.` and a name for one further label, or `*.` and a name for any number, or empty for all.
"""

import re

ONE_LABEL = "?."
ANY_LABELS = "*."
_HOST = re.compile(r"(\*\.)?[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def is_valid(host: str) -> bool:
    """Tell whether this is a name in lower case, which may start with a wildcard."""
    return bool(_HOST.fullmatch(host))


def is_exact(pattern: str) -> bool:
    return bool(pattern) and not pattern.startswith((ONE_LABEL, ANY_LABELS))


def covering(pattern: str) -> list[str]:
    """Return the patterns that match every name that this one does, the closest first."""
    labels = pattern.split(".")
    parents = [".".join(labels[start:]) for start in range(1, len(labels))]
    siblings = [ONE_LABEL + parent for parent in parents[:1] if not pattern.startswith(ANY_LABELS)]
    return list(dict.fromkeys([pattern, *siblings, *(ANY_LABELS + parent for parent in parents), ""]))


def intersection(one: str, other: str) -> str | None:
    """Return the pattern of the names that both match, if there are any."""
    if other in covering(one):
        return one
    return other if one in covering(other) else None
