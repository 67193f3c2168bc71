"""Builds whole OpenAPI documents. Each part is encoded at once, as dicts would take ten times the memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Raw

from wherry.api.codecs import json
from wherry.api.level import ApiLevel
from wherry.api.values import Json
from wherry.server.openapi import definitions, gnostic, operations, swagger
from wherry.server.registry import RestStorage

Endpoints = Sequence[RestStorage[Any]]
Encoded = Mapping[str, object]


class _Part(NamedTuple):
    paths: Encoded
    schemas: Encoded
    references: tuple[str, ...]


class _Parts:
    """Encodes the paths and schemas of resources, and keeps them for the next document."""

    def __init__(self, minor: int, path: Callable[[Json], object], schema: Callable[[str, Json], object]) -> None:
        self._minor, self._path, self._schema = minor, path, schema
        self._of_storage: dict[RestStorage[Any], _Part] = {}
        self._built_in: dict[str, _Part] = {}

    def of(self, storages: Endpoints) -> tuple[Encoded, Encoded]:
        """Return the paths, and the schemas with every built-in one that they refer to, directly or not."""
        own = self._of_storage = {each: self._of_storage.get(each) or self._storage_part(each) for each in storages}
        paths = {url: item for part in own.values() for url, item in part.paths.items()}
        schemas = {name: node for part in own.values() for name, node in part.schemas.items()}
        pending = [name for part in own.values() for name in part.references]
        while pending:
            if (name := pending.pop()) not in schemas and (part := self._built_in_part(name)):
                schemas |= part.schemas
                pending += part.references
        return paths, schemas

    def _storage_part(self, storage: RestStorage[Any]) -> _Part:
        return self._part(operations.paths_of(storage), definitions.of_storage(storage, self._minor))

    def _built_in_part(self, name: str) -> _Part | None:
        if name not in self._built_in and (node := definitions.built_in(name, self._minor)) is not None:
            self._built_in[name] = self._part((), [(name, node)])
        return self._built_in.get(name)

    def _part(self, paths: Iterable[tuple[str, Json]], schemas: Iterable[tuple[str, Json]]) -> _Part:
        items, nodes = dict(paths), dict(schemas)
        return _Part(
            {url: self._path(item) for url, item in items.items()},
            {name: self._schema(name, node) for name, node in nodes.items()},
            tuple(dict.fromkeys(definitions.references([*items.values(), *nodes.values()]))),
        )


def v3(level: ApiLevel, storages: Endpoints) -> bytes:
    paths, schemas = _Parts(level.minor, _raw, lambda _, node: _raw(node)).of(storages)
    return json.encode({"openapi": "3.0.0", "info": _info(level), "paths": paths, "components": {"schemas": schemas}})


class V2:
    """Builds the one document of OpenAPI 2. After a change, only the resources that are new are encoded."""

    def __init__(self, level: ApiLevel, *, in_protobuf: bool) -> None:
        self._level, self._in_protobuf = level, in_protobuf
        path, schema = (gnostic.path, gnostic.schema) if in_protobuf else (_raw, _raw)
        self._parts = _Parts(
            level.minor,
            lambda item: path(swagger.path(item)),
            lambda name, node: schema(swagger.definition(name, node)),
        )

    def __call__(self, storages: Endpoints) -> bytes:
        paths, schemas = self._parts.of(storages)
        document = {"swagger": "2.0", "info": _info(self._level), "paths": paths, "definitions": schemas}
        return gnostic.document(document) if self._in_protobuf else json.encode(document)


def _info(level: ApiLevel) -> dict[str, str]:
    return {"title": "Kubernetes", "version": f"v{level.release}"}


def _raw(node: Json) -> Raw:
    return Raw(json.encode(node))
