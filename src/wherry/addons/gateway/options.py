"""`GatewayOptions`: what one instance of the Gateway controller is to do."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from wherry.addons.addresses import Publishing
from wherry.frozen import Frozen

if TYPE_CHECKING:
    from wherry.addons.proxy.supervisor import ProxySupervisor

NAME = "gateway"
CONTROLLER_NAME = "gateway-controller"


class GatewayOptions(Frozen, kw_only=True):
    proxy: "ProxySupervisor | None"  # Without it, as in a simulated cluster, nothing is served.
    publishing: Publishing | None  # Without it, nothing is written, since of several machines only one may.
    ingress_ports: tuple[int, int] | None = None
    reserved_ports: Collection[int] = ()
    has_pool: bool = False
    source: str = ""  # The addresses from which, to a NetworkPolicy, the proxy connects.
