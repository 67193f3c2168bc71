"""The objects that every cluster has from its start."""

from wherry.api.types.core import Namespace
from wherry.api.types.meta import ObjectMeta
from wherry.client.base import ignoring
from wherry.server.api import ApiServer
from wherry.server.local import LocalClient

NAMESPACES = ("kube-system", "kube-public", "kube-node-lease", "default")


async def install(server: ApiServer) -> None:
    client = LocalClient(server)
    for obj in [Namespace(metadata=ObjectMeta(name=name)) for name in NAMESPACES]:
        if not server.catalog.peek(type(obj), obj.metadata.name):
            with ignoring("AlreadyExists"):
                await client.create(obj)
