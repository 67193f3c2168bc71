"""The types of the API, as the reference's OpenAPI document gives them."""

from __future__ import annotations

from functools import cached_property

from tools.parity import Failure
from tools.parity.cases import Resource, api_root
from tools.parity.server import Server
from tools.parity.trees import Json

# OpenAPI gives these no structure, though they usually hold a schema.
ALIASES = {"JSONSchemaPropsOrArray": "JSONSchemaProps", "JSONSchemaPropsOrBool": "JSONSchemaProps"}


class Shape:
    """A type. Its `form` is struct, map, array, quantity, any, or a scalar's format or type, such as int32."""

    def __init__(self, node: Json, definitions: dict[str, Json]) -> None:
        reference = node.get("allOf", [node])[0].get("$ref", "").rpartition("/")[2]
        package, _, name = reference.rpartition(".")
        self.name = ALIASES.get(name, name)
        self.node = definitions[f"{package}.{self.name}"] if reference else node
        self.definitions = definitions
        self.identity = reference  # Unlike the name, it is not shared between groups.
        self.enum: list[str] = self.node.get("enum", [])
        self.required: list[str] = self.node.get("required", [])

    @cached_property
    def form(self) -> str:
        if self.name in ("Quantity", "MicroTime"):
            return self.name.lower()
        if "properties" in self.node:
            return "struct"
        if "additionalProperties" in self.node:
            return "map"
        return self.node.get("format") or self.node.get("type", "object").replace("object", "any")

    @cached_property
    def fields(self) -> dict[str, Shape]:
        return {name: Shape(node, self.definitions) for name, node in self.node.get("properties", {}).items()}

    @cached_property
    def element(self) -> Shape:
        return Shape(self.node.get("items") or self.node["additionalProperties"], self.definitions)


class Catalogue:
    """Reads each group's document once."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.documents: dict[str, Json] = {}

    async def describe(self, resource: Resource) -> tuple[Shape, tuple[str, ...]]:
        """A resource's type, and which of create, update and status it offers."""
        root = api_root(resource.object["apiVersion"])
        if root not in self.documents:
            reply = await self.server.send("GET", f"/openapi/v3{root}")
            if not reply.ok:
                raise Failure(f"the {self.server.role} has no OpenAPI document for {root}: {reply}")
            self.documents[root] = reply.body
        paths, definitions = self.documents[root]["paths"], self.documents[root]["components"]["schemas"]
        path = resource.path.replace("$ns", "{namespace}")
        node = paths[path]["post"]["requestBody"]["content"]["*/*"]["schema"]
        suffixes = {"create": "", "update": "/{name}", "status": "/{name}/status"}
        return Shape(node, definitions), tuple(name for name, suffix in suffixes.items() if path + suffix in paths)
