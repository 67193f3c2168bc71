"""Starts the cloud controllers for the interfaces that a provider implements."""

from collections.abc import Callable, Collection, Sequence

from wherry.client.context import Context
from wherry.cloud.guard import Cloud
from wherry.controllers.cloud.node import CloudNodeController
from wherry.controllers.cloud.route import RouteController
from wherry.controllers.cloud.service import ServiceController
from wherry.kinds.addresses import Network


def start(
    context_for: Callable[[str], Context], cloud: Cloud, pods: Sequence[Network], without: Collection[type] = ()
) -> None:
    """Start the controllers. The route controller runs only with `pods`, the cluster's pod CIDR."""
    if cloud.has_instances and CloudNodeController not in without:
        CloudNodeController(context_for(CloudNodeController.name), cloud)
    if cloud.has_routes and pods and RouteController not in without:
        RouteController(context_for(RouteController.name), cloud, pods)
    if cloud.has_load_balancers and ServiceController not in without:
        ServiceController(context_for(ServiceController.name), cloud)
