"""Whole documents. Each part is encoded as soon as it is made: as dicts they would take ten times the memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Raw

from wherry.api import version
from wherry.api.codecs import json
from wherry.api.values import Json
from wherry.server.catalog import Endpoint
from wherry.server.openapi import definitions, gnostic, operations, swagger

P = TypeVar("P")
Endpoints = Sequence[Endpoint[Any]]
_INFO = {"title": "Kubernetes", "version": f"v{version.KUBERNETES}"}


def v3(endpoints: Endpoints) -> bytes:
    paths, schemas = _parts(endpoints, _raw, lambda _, node: _raw(node))
    return json.encode({"openapi": "3.0.0", "info": _INFO, "paths": paths, "components": {"schemas": schemas}})


def v2(endpoints: Endpoints) -> bytes:
    return json.encode(_swagger(endpoints, _raw, _raw))


def v2_protobuf(endpoints: Endpoints) -> bytes:
    return gnostic.document(_swagger(endpoints, gnostic.path, gnostic.schema))


def _raw(node: Json) -> Raw:
    return Raw(json.encode(node))


def _swagger(endpoints: Endpoints, path: Callable[[Json], P], schema: Callable[[Json], P]) -> dict[str, object]:
    paths, schemas = _parts(
        endpoints, lambda item: path(swagger.path(item)), lambda name, node: schema(swagger.definition(name, node))
    )
    return {"swagger": "2.0", "info": _INFO, "paths": paths, "definitions": schemas}


def _parts(
    endpoints: Endpoints, path: Callable[[Json], P], schema: Callable[[str, Json], P]
) -> tuple[Mapping[str, P], Mapping[str, P]]:
    paths: dict[str, P] = {}
    referred: dict[str, None] = {}
    for endpoint in endpoints:
        for url, item in operations.paths_of(endpoint):
            referred |= dict.fromkeys(definitions.references(item))
            paths[url] = path(item)
    own = (each for endpoint in endpoints for each in definitions.of_endpoint(endpoint))
    return paths, {name: schema(name, node) for name, node in definitions.completed(own, referred)}
