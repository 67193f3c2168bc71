"""The certificates.k8s.io group."""

from typing import Any

from wherry.kinds.certificates import signingrequest
from wherry.kinds.kind import Kind

KINDS: tuple[Kind[Any], ...] = (signingrequest.KIND,)
