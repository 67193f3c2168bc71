"""Puts an API server together: its kinds, their effects, its admission plugins and its first objects."""

from wherry.api.chance import Chance
from wherry.client.base import ignoring
from wherry.client.context import Context, Informers
from wherry.kinds.builtin import KINDS
from wherry.pki.keyring import Keyring
from wherry.server.admission import podpreset, registry
from wherry.server.aggregation import services as aggregation
from wherry.server.api import ApiServer
from wherry.server.authz import components as identities
from wherry.server.authz import escalation
from wherry.server.authz.node import NodeAuthority
from wherry.server.authz.rbac import Rbac
from wherry.server.custom.definitions import Definitions
from wherry.server.local import LocalClient
from wherry.server.resources import binding, components, devices, eviction, fixtures, reviews, services, tokens
from wherry.server.security import Security
from wherry.server.settings import ServerSettings
from wherry.store.store import Store
from wherry.tasks import Tasks


async def assemble(
    settings: ServerSettings,
    store: Store,
    tasks: Tasks,
    chance: Chance,
    keyring: Keyring | None = None,
    security: Security | None = None,
) -> ApiServer:
    server = ApiServer(settings, store, tasks, chance, keyring or Keyring())
    for kind in KINDS:
        server.catalog.add(kind)
    server.admission.plugins += [make(server) for make in registry.chosen(settings)]
    for resource in (binding, components, eviction, reviews, tokens):
        resource.install(server)
    rbac = Rbac(server.catalog)
    server.authorizer.authorities += [NodeAuthority(server.catalog), rbac]
    escalation.install(server, rbac)
    (security or Security.read(settings)).install(server)
    devices.install(server)
    await fixtures.install(server)
    await fixtures.ensure(server, identities.fixtures())
    await services.install(server)
    client = LocalClient(server)
    context = Context(client, Informers(client, tasks), tasks, chance)
    await aggregation.install(server, context)
    if podpreset.PodPreset.name in settings.enable_admission_plugins:
        wanted = podpreset.definition()
        if not server.catalog.peek(type(wanted), wanted.metadata.name):
            with ignoring("AlreadyExists"):
                await client.create(wanted)
    Definitions(context, server)
    return server
