"""Starts the controllers for the parts that a provider has."""

from collections.abc import Callable, Collection
from ipaddress import IPv4Network

from wherry.client.context import Context
from wherry.cloud.guard import Cloud
from wherry.controllers.cloud.nodes import CloudNodes
from wherry.controllers.cloud.routes import CloudRoutes
from wherry.controllers.cloud.services import CloudServices


def start(
    context_for: Callable[[str], Context], cloud: Cloud, pods: IPv4Network | None, without: Collection[type] = ()
) -> None:
    """Without `pods`, the cluster's range, routes are left alone."""
    if cloud.has_instances and CloudNodes not in without:
        CloudNodes(context_for(CloudNodes.name), cloud)
    if cloud.has_routes and pods and CloudRoutes not in without:
        CloudRoutes(context_for(CloudRoutes.name), cloud, pods)
    if cloud.has_load_balancers and CloudServices not in without:
        CloudServices(context_for(CloudServices.name), cloud)
