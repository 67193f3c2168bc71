"""The rbac.authorization.k8s.io group: who may do what."""

from typing import Any

from wherry.kinds.kind import Kind
from wherry.kinds.rbac import binding, role

KINDS: tuple[Kind[Any], ...] = (*binding.KINDS, *role.KINDS)
