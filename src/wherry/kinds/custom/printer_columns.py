"""The columns that a definition declares for `kubectl get`."""

from datetime import datetime
from functools import partial
from typing import Any

from wherry.api.codecs import json
from wherry.api.jsonpath import JsonPath
from wherry.api.types.apiextensions import CustomResourceColumnDefinition, CustomResourceDefinitionVersion
from wherry.api.types.objects import CustomObject
from wherry.api.values import Json, Time
from wherry.kinds import columns
from wherry.kinds.custom.values import whole
from wherry.kinds.kind import Column
from wherry.kinds.spelling import escaped_by_go

_AGE = CustomResourceColumnDefinition(name="Age", type="date", json_path=".metadata.creationTimestamp")
_CELL_TYPES: dict[str, Any] = {"integer": int | float, "number": int | float, "boolean": bool}


def columns_of(version: CustomResourceDefinitionVersion) -> tuple[Column[CustomObject], ...]:
    return tuple(map(_column, version.additional_printer_columns or (_AGE,)))


def spelled(value: Json) -> str:
    """Return a value as Go prints it."""
    match value:
        case None:
            return "<no value>"
        case str():
            return value
        case float():
            return f"{value:.0f}" if value.is_integer() and abs(value) < 1e21 else repr(value)
    return escaped_by_go(json.encode(value)).decode()


def _age(text: str, now: datetime) -> str:
    try:
        return columns.age(Time.parse(text), now)
    except ValueError:
        return "<invalid>"


def _cell(value: Json, type: str) -> Json:
    if type == "string":
        return spelled(value)
    if type == "date":
        return partial(_age, value) if isinstance(value, str) else None
    if not isinstance(value, _CELL_TYPES[type]) or isinstance(value, bool) != (type == "boolean"):
        return None
    return int(value) if type == "integer" else value


def _column(column: CustomResourceColumnDefinition) -> Column[CustomObject]:
    try:
        path = JsonPath(column.json_path)
    except ValueError:
        path = None
    reads_envelope = column.json_path.startswith((".metadata", ".kind", ".api"))

    def cell(obj: CustomObject) -> Json:
        found = path.find(whole(obj) if reads_envelope else obj.body) if path else []
        return _cell(found[0], column.type) if found else None

    description = column.description or f"The value at {column.json_path}."
    return Column(column.name, cell, column.type, column.format, column.priority, description)  # type: ignore[arg-type]
