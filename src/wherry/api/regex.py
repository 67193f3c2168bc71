"""Users' regular expressions: in Go's syntax, and matched in linear time."""

import re
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    """Compile a pattern. Raises ValueError."""
    import re2

    if "\\C" in re.findall(r"\\Q.*?(?:\\E|$)|\\.", pattern, re.DOTALL):
        raise ValueError(f"{pattern[:100]!r} is not a valid regular expression: \\C is not supported")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"{pattern[:100]!r} is not a valid regular expression: {reason[:100]}") from None
