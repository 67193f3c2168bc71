"""Keeps the registry in step with the CustomResourceDefinitions, and finalizes the ones that are deleted."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from wherry.api import errors
from wherry.api.codecs import json
from wherry.api.requests import Request
from wherry.api.types.apiextensions import CustomResourceDefinition, CustomResourceDefinitionNames
from wherry.api.types.objects import CustomObject, Key
from wherry.client.base import ignoring
from wherry.client.context import Context
from wherry.client.controller import Controller
from wherry.kinds.builtin import kinds
from wherry.kinds.custom.definition import CLEAN_UP, storage_version
from wherry.kinds.custom.kind import custom_kind
from wherry.server.api import ApiServer
from wherry.server.call import Call
from wherry.server.custom.conversion import VersionConverter
from wherry.server.custom.naming import is_established, named, saying
from wherry.server.fieldmanager import ApiVersions
from wherry.server.local import SERVER_ITSELF
from wherry.server.registry import RestStorage, WriteHooks
from wherry.server.rest import deletion


def _spellings(group: str, names: CustomResourceDefinitionNames) -> list[tuple[str, str]]:
    return [(group, name) for name in (names.plural, names.singular, *names.short_names, names.kind, names.list_kind)]


def _accepted_names(definition: CustomResourceDefinition) -> list[tuple[str, str]]:
    return _spellings(definition.spec.group, definition.status.accepted_names)


def _group_if_waiting(definition: CustomResourceDefinition) -> list[str]:
    return [definition.spec.group] if definition.status.accepted_names != definition.spec.names else []


@dataclass
class _Serving:
    definition: CustomResourceDefinition
    storages: list[RestStorage[CustomObject]]


class _TerminationHooks(WriteHooks[CustomObject]):
    """Refuses new objects of a terminating definition, and requeues it when one of its objects is gone."""

    def __init__(self, definitions: "Definitions", server: ApiServer, name: str) -> None:
        self._definitions, self._server, self._name = definitions, server, name

    def _is_closing(self) -> bool:
        definition = self._server.registry.peek(CustomResourceDefinition, self._name)
        return not definition or definition.is_terminating

    @asynccontextmanager
    async def writing(self, call: Call, new: CustomObject, old: CustomObject | None) -> AsyncIterator[CustomObject]:
        if not old and self._is_closing():
            why = "create not allowed while custom resource definition is terminating"
            raise errors.forbidden(call.request.resource, new.metadata.name, why)
        yield new
        await self.deleted(call, new)  # One that was on its way in as the definition was deleted must go too.

    async def deleted(self, call: Call, obj: CustomObject) -> None:
        if self._is_closing():
            self._definitions.queue.add(("", self._name))


class _DefinitionHooks(WriteHooks[CustomResourceDefinition]):
    """Serves a changed definition before its write is answered, so that the caller's next request meets it."""

    def __init__(self, serve_stored: Callable[[str], None]) -> None:
        self._serve_stored = serve_stored

    @asynccontextmanager
    async def writing(
        self, call: Call, new: CustomResourceDefinition, old: CustomResourceDefinition | None
    ) -> AsyncIterator[CustomResourceDefinition]:
        yield new
        self._serve_stored(new.metadata.name)


class Definitions(Controller[CustomResourceDefinition]):
    name = "crd-controller"

    def __init__(self, context: Context, server: ApiServer) -> None:
        super().__init__(context, CustomResourceDefinition, workers=1)  # Or two could be given the same name.
        self._server = server
        self._serving: dict[str, _Serving] = {}
        self._by_name = self.objects.index(_accepted_names)
        waiting = self.objects.index(_group_if_waiting)
        self.watches(CustomResourceDefinition, lambda freed: [each.key for each in waiting[freed.spec.group]])
        for definition in server.registry.peek_all(CustomResourceDefinition):  # Before the first request can miss them.
            self._serve(definition)
        server.registry[CustomResourceDefinition].hooks = _DefinitionHooks(self._serve_stored)

    async def reconcile(self, definition: CustomResourceDefinition) -> None:
        stored = self._server.registry.peek(CustomResourceDefinition, definition.metadata.name)
        if stored and stored.metadata.generation != definition.metadata.generation:
            return  # The informer is behind, and will queue it again. To go on would serve an earlier schema.
        group = definition.spec.group
        rivals = (each for name in _spellings(group, definition.spec.names) if name[1] for each in self._by_name[name])
        taken = [each.status.accepted_names for each in rivals if each.key != definition.key]
        taken += [
            CustomResourceDefinitionNames(plural=r.plural, kind=r.kind)
            for kind in kinds(self._server.level)
            if (r := kind.resource).group == group
        ]
        wanted = named(definition, taken, self.clock.now())
        self._serve(wanted)  # First, so that whoever waits for Established finds the resource there.
        definition = await self.client.patch_from(definition, wanted, "status")
        if definition.is_terminating and CLEAN_UP in definition.metadata.finalizers:
            await self._clean_up(definition)

    async def reconcile_absent(self, key: Key) -> None:
        served = self._serving.get(key[1])
        self._withdraw(key[1])
        if served:
            self._server.store.forget(key[1])

    def _withdraw(self, name: str) -> None:
        for storage in self._serving.pop(name).storages if name in self._serving else ():
            self._server.registry.remove(storage.kind.resource)

    def _serve_stored(self, name: str) -> None:
        """Catch up with a change of the spec. New names wait until the controller has accepted them."""
        stored, serving = self._server.registry.peek(CustomResourceDefinition, name), self._serving.get(name)
        if stored and serving and stored.metadata.uid == serving.definition.metadata.uid:
            self._serve(stored.replace(status=serving.definition.status))

    def _serve(self, definition: CustomResourceDefinition) -> None:
        name, registry = definition.metadata.name, self._server.registry
        if (serving := self._serving.get(name)) and _essence(serving.definition) == _essence(definition):
            return
        self._withdraw(name)
        if not is_established(definition):
            return
        versions = {f"{definition.spec.group}/{version.name}": version for version in definition.spec.versions}
        kinds = {
            api_version: custom_kind(definition, version, self._server.level.minor)
            for api_version, version in versions.items()
        }
        self._serving[name] = serving = _Serving(definition, [])
        for api_version, version in versions.items():
            storage = registry.add(kinds[api_version])
            storage.converter = converter = VersionConverter(self._server, definition, kinds, api_version)
            storage.versions = ApiVersions(kinds, converter.convert, converter.calls_webhook)
            storage.hooks = _TerminationHooks(self, self._server, name)
            storage.published = json.to_plain(version.schema and version.schema.open_api_v3_schema)
            if version.deprecated:
                storage.warning = (
                    version.deprecation_warning or f"{api_version} {storage.kind.resource.kind} is deprecated"
                )
            if not version.served:
                registry.remove(storage.kind.resource)
            serving.storages.append(storage)

    async def _clean_up(self, definition: CustomResourceDefinition) -> None:
        serving = self._serving.get(definition.metadata.name)
        for storage in serving.storages if serving else ():
            if storage.kind.resource.version == storage_version(definition) and await self._delete_all(storage):
                waiting = saying(
                    definition,
                    self.clock.now(),
                    "Terminating",
                    True,
                    "InstanceDeletionInProgress",
                    "Finalizers still hold some of its objects",
                )
                await self.client.patch_from(definition, waiting, "status")
                return
        finalizers = tuple(name for name in definition.metadata.finalizers if name != CLEAN_UP)
        await self.client.patch_from(definition, definition.with_metadata(finalizers=finalizers))

    async def _delete_all(self, storage: RestStorage[Any]) -> int:
        """Delete all objects, and count those that remain. Admission is skipped, as its webhook may be gone."""

        async def delete(key: Key) -> None:
            call = Call(Request("delete", storage.kind.resource, *key), SERVER_ITSELF)
            with ignoring("NotFound"):
                await deletion.delete(self._server.pipeline, call, storage, is_admitted=True)

        keys = [entry.object.key for entry in storage.collection.entries() if not entry.object.is_terminating]
        for start in range(0, len(keys), 100):
            await self.context.tasks.gather(map(delete, keys[start : start + 100]))
        return len(storage.collection)


def _essence(definition: CustomResourceDefinition) -> object:
    return definition.metadata.uid, definition.metadata.generation, definition.status.accepted_names
