"""The resource.k8s.io group: devices, and the claims through which pods get them."""

from typing import Any

from wherry.kinds.kind import Kind
from wherry.kinds.resource import claim, claimtemplate, deviceclass, resourceslice

KINDS: tuple[Kind[Any], ...] = (deviceclass.KIND, claim.KIND, claimtemplate.KIND, resourceslice.KIND)
