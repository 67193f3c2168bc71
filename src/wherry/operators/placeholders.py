"""Does for an operator's definitions what a CA injector would, so that they are established."""

from wherry.api.requests import Patch, PatchType
from wherry.api.types.apiextensions import CustomResourceDefinition
from wherry.kinds.custom.definition_rules import bundle_problem
from wherry.server.api import ApiServer
from wherry.server.local import LocalClient

_REMOVAL = Patch(PatchType.MERGE, {"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": None}}}}})


async def remove_placeholders(server: ApiServer) -> None:
    """Remove each `caBundle` that holds no certificate. The operator's own is trusted without one."""
    for definition in server.registry.peek_all(CustomResourceDefinition):
        if bundle_problem(definition):
            await LocalClient(server).patch(definition, _REMOVAL)
