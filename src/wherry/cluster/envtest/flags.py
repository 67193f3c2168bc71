"""Reads a command line as Go's programs do."""

from collections.abc import Sequence

from wherry.cluster.errors import SetupError


def read(words: Sequence[str]) -> dict[str, list[str]]:
    """Each flag's values. One that stands alone is `true`."""
    flags: dict[str, list[str]] = {}
    awaiting: list[str] | None = None
    for word in filter(None, words):  # envtest's older templates leave empty words.
        if word.startswith("-"):
            name, equals, value = word.lstrip("-").partition("=")
            values = flags.setdefault("help" if name == "h" else name, [])
            values.append(value if equals else "true")
            awaiting = None if equals else values
        elif awaiting:
            awaiting[-1], awaiting = word, None
        else:
            raise SetupError(f"{word!r} is not a flag. Write --name=value")
    return flags
