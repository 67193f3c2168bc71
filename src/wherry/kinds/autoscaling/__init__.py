"""The autoscaling group. Version 2 is stored."""

from wherry.kinds.autoscaling import v1, v2
from wherry.kinds.kind import Declared

KINDS: tuple[Declared, ...] = (v2.KIND, v1.kind)
