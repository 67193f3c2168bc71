"""Functions that change or refuse writes. They run after the webhooks, and before a quota is charged."""

import asyncio
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from typing import Any

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.values import Json
from wherry.extensions.kinds import KindMatcher, describe
from wherry.extensions.runner import Function, FunctionRunner, name_of, optional_arguments
from wherry.frozen import Frozen
from wherry.server.admission.dynamic.versioned_attributes import VersionedAttributes
from wherry.server.admission.resourcequota import ResourceQuota
from wherry.server.api import ApiServer
from wherry.server.chains.admission import AdmissionPlugin, Attributes
from wherry.server.local import SERVER_ITSELF

_DEEPEST = 16
_DEPTH = ContextVar("writes within writes", default=0)


class _Hook(Frozen):
    function: Function
    subject: KindMatcher
    subresource: str
    operations: Collection[str]
    takes: Collection[str]


class FunctionAdmission(AdmissionPlugin):
    name = "Functions"
    operations = ("CREATE", "UPDATE", "DELETE")

    def __init__(self, server: ApiServer, runner: FunctionRunner) -> None:
        self._server, self._runner = server, runner
        self._mutators: list[_Hook] = []
        self._validators: list[_Hook] = []

    def add(self, function: Function, kind: str, operations: str | Collection[str], *, mutates: bool) -> None:
        choices = ("create", "update") if mutates else ("create", "update", "delete")
        operations = [each.lower() for each in ([operations] if isinstance(operations, str) else operations)]
        if not operations or set(operations) - set(choices):
            raise ValueError(f"operations must be among {', '.join(choices)}, not {operations}")
        kind, _, subresource = kind.partition("/")
        subject, registry = KindMatcher(kind, self._server.registry), self._server.registry
        if subresource and subject.resource and subresource not in (parts := registry[subject.resource].subresources):
            raise ValueError(f"{kind} has no subresource {subresource!r}. It has: {', '.join(parts) or 'none'}")
        takes = optional_arguments(function, "obj", "old", "user", "operation")
        hooks = self._mutators if mutates else self._validators
        hooks.append(_Hook(function, subject, subresource, operations, takes))
        plugins = self._server.admission.plugins
        if self not in plugins:
            plugins.insert(len(plugins) - any(isinstance(each, ResourceQuota) for each in plugins[-1:]), self)

    def _concerned(self, hooks: list[_Hook], attributes: Attributes) -> Iterator[tuple[_Hook, VersionedAttributes]]:
        request, registry = attributes.call.request, self._server.registry
        for hook in hooks if attributes.call.user is not SERVER_ITSELF else ():
            is_asked = hook.subresource == request.subresource and attributes.operation.lower() in hook.operations
            if is_asked and hook.subject.covers(request.resource):
                own, named = registry[request.resource], hook.subject.resource or request.resource
                yield (
                    hook,
                    VersionedAttributes(
                        attributes, own, registry.find(named.group, named.version, named.plural) or own
                    ),
                )

    async def mutate(self, attributes: Attributes) -> None:
        for hook, versioned in self._concerned(self._mutators, attributes) if not attributes.is_second_pass else ():
            shown, returned = await self._consult(hook, versioned)
            try:
                mutated = await _read(versioned, shown if returned is None else returned)
            except (ApiError, TypeError, ValueError) as error:
                problem = ValueError(f"{name_of(hook.function)} made an object that cannot be used: {error}")
                raise self._failed(hook, attributes, problem) from None
            attributes.needs_second_pass |= mutated != attributes.object
            attributes.object = mutated

    async def validate(self, attributes: Attributes) -> None:
        for hook, versioned in self._concerned(self._validators, attributes):
            _, verdict = await self._consult(hook, versioned)
            if not isinstance(verdict, bool | str | None):
                problem = TypeError(f"a validator returns None, True, False or a reason, not {verdict!r}")
                raise self._failed(hook, attributes, problem)
            if verdict is False or (verdict and verdict is not True):
                raise attributes.forbidden(f"{name_of(hook.function)} refused it{f': {verdict}' if verdict else ''}")

    async def _consult(self, hook: _Hook, versioned: VersionedAttributes) -> tuple[Json, Any]:
        """Call a function, and return the object as it has left it, with its result. An ApiError is its refusal."""
        attributes, objects = versioned.attributes, await versioned.objects()
        shown = objects["object"] or objects["oldObject"]
        offered = {
            "old": objects["oldObject"],
            "user": attributes.call.user.name,
            "operation": attributes.operation.lower(),
        }
        token = _DEPTH.set(_DEPTH.get() + 1)
        try:
            if _DEPTH.get() > _DEEPEST:
                raise RecursionError(f"{name_of(hook.function)} is called for its own writes, without end")
            return shown, await self._runner.call(hook.function, shown, **{key: offered[key] for key in hook.takes})
        except (ApiError, asyncio.CancelledError):
            raise
        except BaseException as error:  # noqa: BLE001
            raise self._failed(hook, attributes, error) from None
        finally:
            _DEPTH.reset(token)

    def _failed(self, hook: _Hook, attributes: Attributes, error: BaseException) -> ApiError:
        about = describe(attributes.call.request.resource.kind, attributes.namespace, attributes.name)
        return self._runner.failed(hook.function, about, error)


async def _read(versioned: VersionedAttributes, made: object) -> Any:
    def refuse(notice: str) -> None:
        raise ValueError(notice)

    if not isinstance(made, dict):
        raise TypeError(f"it must return the object or None, not {made!r}")
    return await versioned.adopted(json.parse(json.encode(made)), refuse)
