"""Puts an API server together: its kinds, their effects, its admission plugins and its first objects."""

from wherry.api.chance import Chance
from wherry.kinds.builtin import KINDS
from wherry.server.admission import registry
from wherry.server.api import ApiServer
from wherry.server.resources import binding, fixtures
from wherry.server.settings import ServerSettings
from wherry.store.store import Store
from wherry.tasks import Tasks


async def assemble(settings: ServerSettings, store: Store, tasks: Tasks, chance: Chance) -> ApiServer:
    server = ApiServer(settings, store, tasks, chance)
    for kind in KINDS:
        server.catalog.add(kind)
    server.admission.plugins += [make(server) for make in registry.chosen(settings)]
    binding.install(server)
    await fixtures.install(server)
    return server
