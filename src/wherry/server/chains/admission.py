"""Runs a server's admission plugins in order."""

from typing import Any, ClassVar, Literal

from msgspec import Struct, field

from wherry.api import errors
from wherry.api.causes import Cause
from wherry.api.level import ApiLevel
from wherry.api.types.objects import Object
from wherry.server.call import Call

Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
_MOST_SORTINGS = 1024


class Attributes(Struct):
    """What an admission plugin is told about a request."""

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
        """The resource and subresource, as in `pods` or `deployments.apps/scale`."""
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


class AdmissionPlugin:
    name: ClassVar[str]
    gate: ClassVar[str] = ""  # The feature gate without which it does nothing.
    since: ClassVar[int] = 0  # The first release that has it.
    operations: ClassVar[tuple[Operation, ...]] = ("CREATE",)
    resources: ClassVar[tuple[str, ...] | None] = None  # As `Attributes.resource` spells them. None stands for all.
    sets_defaults: ClassVar[bool] = False  # Whether all that it adds to an object has its defaults already.

    def runs_at(self, level: ApiLevel) -> bool:
        return level.minor >= self.since and (not self.gate or level.has(self.gate))

    async def mutate(self, attributes: Attributes) -> None:
        """Change the object by replacing `attributes.object`, or refuse the request by raising."""

    async def validate(self, attributes: Attributes) -> None:
        """Check the object as it will be stored, and refuse the request by raising."""


class AdmissionChain:
    def __init__(self) -> None:
        self.plugins: list[AdmissionPlugin] = []
        self._sorted_from: list[AdmissionPlugin] = []
        self._sorted: dict[tuple[str, Operation], list[AdmissionPlugin]] = {}

    def _plugins_for(self, attributes: Attributes) -> list[AdmissionPlugin]:
        resource, operation = attributes.resource, attributes.operation
        if self._sorted_from != self.plugins or len(self._sorted) > _MOST_SORTINGS:
            self._sorted_from, self._sorted = list(self.plugins), {}
        if (resource, operation) not in self._sorted:
            self._sorted[resource, operation] = [
                plugin
                for plugin in self.plugins
                if operation in plugin.operations and (plugin.resources is None or resource in plugin.resources)
            ]
        return self._sorted[resource, operation]

    async def mutate(self, call: Call, new: Object, old: Object | None = None) -> Attributes:
        attributes = Attributes(call, "UPDATE" if old else "CREATE", new, old)
        await _mutate(self._plugins_for(attributes), attributes)
        return attributes

    async def validate(self, call: Call, new: Object, old: Object | None = None) -> None:
        attributes = Attributes(call, "UPDATE" if old else "CREATE", new, old)
        for plugin in self._plugins_for(attributes):
            await plugin.validate(attributes)

    async def admit(self, attributes: Attributes) -> None:
        """Run the mutating and then the validating phase, for a request that has no step between them."""
        plugins = self._plugins_for(attributes)
        await _mutate(plugins, attributes)
        for plugin in plugins:
            await plugin.validate(attributes)


async def _mutate(plugins: list[AdmissionPlugin], attributes: Attributes) -> None:
    for plugin in plugins:
        before = attributes.object
        await plugin.mutate(attributes)
        if attributes.object is not before and not plugin.sets_defaults:
            attributes.may_lack_defaults = True
    if attributes.needs_second_pass and not attributes.is_second_pass:
        attributes.is_second_pass = True
        await _mutate(plugins, attributes)
