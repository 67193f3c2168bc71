"""The flowcontrol.apiserver.k8s.io group: how the API server shares itself out among requests."""

from typing import Any

from wherry.kinds.flowcontrol import flowschema, prioritylevel
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (flowschema.KIND, prioritylevel.KIND)
