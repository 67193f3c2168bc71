"""The networking.k8s.io group: addresses, and the ways in."""

from typing import Any

from wherry.kinds.kind import Kind
from wherry.kinds.networking import ingress, ingressclass, ipaddress, networkpolicy, servicecidr

KINDS: tuple[Kind[Any], ...] = (ingressclass.KIND, ingress.KIND, ipaddress.KIND, networkpolicy.KIND, servicecidr.KIND)
