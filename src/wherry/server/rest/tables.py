"""Converts objects to the table rows that `kubectl get` prints."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from wherry.api.types.meta import ListMeta
from wherry.api.values import Json
from wherry.kinds import columns
from wherry.kinds.kind import Column, Kind

_CREATED_AT: Column[Any] = Column(
    "Created At", lambda obj: str(obj.metadata.creation_timestamp), "date", description="When it was made."
)


def columns_of(kind: Kind[Any]) -> tuple[Column[Any], ...]:
    has_name = any(column.format == "name" or column is columns.PLAIN_NAME for column in kind.columns)
    return kind.columns if has_name else (columns.NAME, *(kind.columns or (_CREATED_AT,)))


def _cell(value: Json, now: datetime) -> Json:
    value = value(now) if callable(value) else value
    return columns.age(value, now) if isinstance(value, datetime) else value


def row(obj: Any, kind: Kind[Any], now: datetime) -> dict[str, Json]:
    cells = {"cells": [_cell(column.cell(obj), now) for column in columns_of(kind)]}
    conditions = list(kind.row_conditions(obj))
    return cells | {"conditions": conditions} if conditions else cells


def heading(kind: Kind[Any], version: str, metadata: ListMeta, *, with_columns: bool = True) -> dict[str, Json]:
    definitions: Iterable[Json] = [
        {
            "name": column.name,
            "type": column.type,
            "format": column.format,
            "description": column.description or f"{column.name}.",
            "priority": column.priority,
        }
        for column in columns_of(kind)
    ]
    return {
        "kind": "Table",
        "apiVersion": f"meta.k8s.io/{version}",
        "metadata": metadata,
        "columnDefinitions": definitions if with_columns else None,
    }
