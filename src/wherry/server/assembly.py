"""Puts an API server together: its kinds, write hooks, admission plugins and bootstrap objects."""

from wherry.api.ids import IdGenerator
from wherry.api.level import ApiLevel
from wherry.client.base import ignoring
from wherry.client.context import Context, Informers
from wherry.kinds.builtin import kinds
from wherry.pki.keyring import Keyring
from wherry.server.admission import plugins, podpreset
from wherry.server.admission.dynamic import param_access
from wherry.server.aggregation import services as aggregation
from wherry.server.api import ApiServer
from wherry.server.authz import components as identities
from wherry.server.authz import escalation
from wherry.server.authz.node import NodeAuthorizer
from wherry.server.authz.rbac import RbacAuthorizer
from wherry.server.config.settings import ServerSettings
from wherry.server.custom.definitions import Definitions
from wherry.server.local import LocalClient
from wherry.server.resources import (
    binding,
    bootstrap,
    componentstatus,
    devices,
    eviction,
    reviews,
    services,
    tokens,
)
from wherry.server.security import Security
from wherry.store.store import Store
from wherry.tasks import Tasks


async def assemble(
    settings: ServerSettings,
    level: ApiLevel,
    store: Store,
    tasks: Tasks,
    ids: IdGenerator,
    keyring: Keyring | None = None,
    security: Security | None = None,
    *,
    is_sealed: bool = False,
) -> ApiServer:
    server = ApiServer(settings, level, store, tasks, ids, keyring or Keyring())
    server.outbound.is_sealed = is_sealed
    for kind in kinds(level):
        server.registry.add(kind)
    chosen = (make(server) for make in plugins.chosen(settings))
    server.admission.plugins += [plugin for plugin in chosen if plugin.runs_at(level)]
    for resource in (binding, componentstatus, eviction, param_access, reviews, tokens):
        resource.install(server)

    rbac = RbacAuthorizer(server.registry)
    server.authorizer.authorizers += [NodeAuthorizer(server.registry, level.minor), rbac]
    escalation.install(server, rbac)
    (security or Security.read(settings)).install(server)
    devices.install(server)

    await bootstrap.install(server)
    await bootstrap.ensure(server, identities.bootstrap_objects(level.minor))
    await services.install(server)

    client = LocalClient(server)
    context = Context(client, Informers(client, tasks), tasks, ids, level)
    await aggregation.install(server, context)
    if podpreset.PodPreset.name in settings.enable_admission_plugins:
        wanted = podpreset.definition()
        if not server.registry.peek(type(wanted), wanted.metadata.name):
            with ignoring("AlreadyExists"):
                await client.create(wanted)
    Definitions(context, server)
    return server
