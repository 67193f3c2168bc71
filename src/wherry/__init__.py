"""Kubernetes in Python. These names are the whole public API, and each loads when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wherry.api.errors import ApiError
    from wherry.cluster.blocking import Cluster
    from wherry.cluster.embedded import AsyncCluster

__all__ = ["ApiError", "AsyncCluster", "Cluster"]

_HOMES = {"ApiError": "api.errors", "AsyncCluster": "cluster.embedded", "Cluster": "cluster.blocking"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'wherry' has no attribute {name!r}")
    return getattr(import_module(f"wherry.{_HOMES[name]}"), name)
