"""The kind that a function is about."""

import logging
from typing import Any

from wherry.api.errors import ApiError
from wherry.api.types.objects import Object, Resource
from wherry.client import applying
from wherry.server import discovery
from wherry.server.registry import Registry

log = logging.getLogger(__name__)


class KindMatcher:
    """Tells whether a resource is of the kind that a user named.

    A custom kind that is named with its group may be defined later. Any other must be known already.
    """

    def __init__(self, kind: str, registry: Registry) -> None:
        served, self._name = discovery.preferred(registry), kind.lower()
        self.resource: Resource[Any] | None = None
        try:
            self.resource = applying.resolve(kind, served)
            self._name = self.resource.name
        except ApiError as error:
            group = self._name.partition(".")[2]
            if "." not in group or discovery.is_built_in(group):
                hint = "A custom kind that is yet to be defined needs its group, as in widgets.example.com"
                raise ApiError(404, f"{error}{'' if error.message.endswith('?') else '.'} {hint}") from None
            log.warning("the cluster has no kind %s yet, so its function waits for the definition", kind)

    def covers(self, resource: Resource[Object]) -> bool:
        return self._name in (resource.name, f"{resource.kind.lower()}.{resource.group}")


def describe(kind: str, namespace: str, name: str) -> str:
    return f"{kind} {'/'.join(filter(None, (namespace, name)))}".rstrip()
