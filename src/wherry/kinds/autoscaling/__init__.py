"""The autoscaling group. Version 2 is stored."""

from typing import Any

from wherry.kinds.autoscaling import v1, v2
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (v2.KIND, v1.KIND)
