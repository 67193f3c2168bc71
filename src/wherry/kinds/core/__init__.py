"""The core group, which is served under /api."""

from typing import Any

from wherry.kinds.core import event
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (event.KIND,)
