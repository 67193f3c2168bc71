"""The controller for Gateway API. It loads only once the cluster has that API's CRDs."""

from wherry.addons.gateway.definitions import Definitions, Resources
from wherry.addons.gateway.options import CONTROLLER_NAME, NAME, GatewayOptions
from wherry.client.context import Context

__all__ = ["CONTROLLER_NAME", "NAME", "GatewayOptions", "start"]


def start(context: Context, options: GatewayOptions) -> None:
    async def run(scoped: Context, resources: Resources) -> None:
        if resources:
            from wherry.addons.gateway.controller import GatewayController

            GatewayController(scoped, resources, options)
        elif options.proxy:
            await options.proxy.serve(NAME, {})

    Definitions(context, run)
