"""Runs a server's admission plugins in order."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from wherry.api import errors
from wherry.api.causes import Cause
from wherry.api.objects import Object
from wherry.server.call import Call

Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
_MOST_SORTINGS = 1024


@dataclass(slots=True)
class Attempt:
    call: Call
    operation: Operation
    object: Any  # None for a deletion, and the options for a connection.
    old: Any = None
    # Once a webhook has changed the object, the plugins see it again, and so do the webhooks that ask to.
    needs_second_pass: bool = False
    is_second_pass: bool = False
    may_lack_defaults: bool = False
    left_by: dict[str, Any] = field(default_factory=dict)  # The object as each such webhook left it.

    @property
    def resource(self) -> str:
        """As in `pods` or `deployments.apps/scale`."""
        request = self.call.request
        return f"{request.resource.name}/{request.subresource}" if request.subresource else request.resource.name

    @property
    def namespace(self) -> str:
        return self.call.request.namespace

    @property
    def name(self) -> str:
        return self.call.request.name or (self.object.metadata.name if isinstance(self.object, Object) else "")

    def forbidden(self, why: str, *causes: Cause) -> errors.ApiError:
        name = self.name or (self.object.metadata.generate_name if isinstance(self.object, Object) else "")
        return errors.forbidden(self.call.request.resource, name or "Unknown", why, *causes)


class Plugin:
    name: ClassVar[str]
    operations: ClassVar[tuple[Operation, ...]] = ("CREATE",)
    resources: ClassVar[tuple[str, ...] | None] = None  # As `Attempt.resource` spells them. None stands for all.
    sets_defaults: ClassVar[bool] = False  # Whether all that it adds to an object has its defaults already.

    async def mutate(self, attempt: Attempt) -> None:
        """May put another object in `attempt.object`."""

    async def validate(self, attempt: Attempt) -> None:
        """Sees the object as it will be stored."""


class Chain:
    def __init__(self) -> None:
        self.plugins: list[Plugin] = []
        self._sorted_from: list[Plugin] = []
        self._sorted: dict[tuple[str, Operation], list[Plugin]] = {}

    def _concerned(self, attempt: Attempt) -> list[Plugin]:
        resource, operation = attempt.resource, attempt.operation
        if self._sorted_from != self.plugins or len(self._sorted) > _MOST_SORTINGS:
            self._sorted_from, self._sorted = list(self.plugins), {}
        if (resource, operation) not in self._sorted:
            self._sorted[resource, operation] = [
                plugin
                for plugin in self.plugins
                if operation in plugin.operations and (plugin.resources is None or resource in plugin.resources)
            ]
        return self._sorted[resource, operation]

    async def mutate(self, call: Call, new: Object, old: Object | None = None) -> Attempt:
        attempt = Attempt(call, "UPDATE" if old else "CREATE", new, old)
        await _mutate(self._concerned(attempt), attempt)
        return attempt

    async def validate(self, call: Call, new: Object, old: Object | None = None) -> None:
        attempt = Attempt(call, "UPDATE" if old else "CREATE", new, old)
        for plugin in self._concerned(attempt):
            await plugin.validate(attempt)

    async def admit(self, attempt: Attempt) -> None:
        """Both phases at once, for a request that has nothing in between."""
        plugins = self._concerned(attempt)
        await _mutate(plugins, attempt)
        for plugin in plugins:
            await plugin.validate(attempt)


async def _mutate(plugins: list[Plugin], attempt: Attempt) -> None:
    for plugin in plugins:
        before = attempt.object
        await plugin.mutate(attempt)
        if attempt.object is not before and not plugin.sets_defaults:
            attempt.may_lack_defaults = True
    if attempt.needs_second_pass and not attempt.is_second_pass:
        attempt.is_second_pass = True
        await _mutate(plugins, attempt)
