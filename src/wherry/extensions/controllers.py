"""Functions that reconcile objects."""

import asyncio
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.objects import CustomObject, Key, Object, Resource
from wherry.client.context import Context
from wherry.client.queue import Requeue, WorkQueue
from wherry.controllers.util.dynamic_informers import DynamicInformers, Handler
from wherry.extensions.kinds import KindMatcher, describe
from wherry.extensions.runner import Function, FunctionRunner, name_of, optional_arguments
from wherry.frozen import Frozen
from wherry.server.faults import Injected
from wherry.server.registry import Registry


class _Declaration(Frozen):
    function: Function
    subject: KindMatcher
    owned: list[KindMatcher]


class FunctionControllers:
    """Users' controllers. They run while the built-in ones do, and start anew with them."""

    def __init__(self, registry: Registry, runner: FunctionRunner) -> None:
        self._registry, self._runner = registry, runner
        self._declared: list[_Declaration] = []
        self._new_context: Callable[[], Context] | None = None

    def add(self, function: Function, kind: str, owns: str | Iterable[str]) -> None:
        optional_arguments(function, "obj")
        owned = [KindMatcher(each, self._registry) for each in ([owns] if isinstance(owns, str) else owns)]
        self._declared.append(declaration := _Declaration(function, KindMatcher(kind, self._registry), owned))
        if self._new_context:
            _Loop(self._new_context(), self._runner, declaration)

    def names(self) -> list[str]:
        return [name_of(declaration.function) for declaration in self._declared]

    def start(self, new_context: Callable[[], Context]) -> None:
        self._new_context = new_context
        for declaration in self._declared:
            _Loop(new_context(), self._runner, declaration)


class _Loop:
    def __init__(self, context: Context, runner: FunctionRunner, declaration: _Declaration) -> None:
        self._context, self._runner = context, runner
        self._function, self._subject = declaration.function, declaration.subject
        self._resource = self._subject.resource
        self._queue = WorkQueue(context.tasks, name_of(self._function), self._reconcile, workers=1)
        self._follow(self._subject, self._changed)
        for owned in declaration.owned:
            self._follow(owned, self._dependent_changed)

    def _follow(self, subject: KindMatcher, handler: Handler) -> None:
        informers, resource = self._context.informers, subject.resource
        if resource and resource.type is not CustomObject:
            informers[resource].on_change(partial(handler, resource))
        else:  # Its definition can come and go.
            informers.shared(DynamicInformers).on_change(
                lambda of, old, new: subject.covers(of) and handler(of, old, new)
            )

    def _changed(self, resource: Resource[Object], _old: Object | None, new: Object | None) -> None:
        if new:
            self._resource = resource
            self._queue.add(new.key)

    def _dependent_changed(self, _: Resource[Object], old: Object | None, new: Object | None) -> None:
        for obj in filter(None, (old, new)):
            for owner in obj.metadata.owner_references:
                if (ours := self._resource) and (owner.api_version.rpartition("/")[0], owner.kind) == (
                    ours.group,
                    ours.kind,
                ):
                    self._queue.add((obj.metadata.namespace if ours.namespaced else "", owner.name))

    async def _find(self, key: Key) -> Object | None:
        assert self._resource
        return await self._context.client.find(self._resource, key[1], key[0])

    async def _reconcile(self, key: Key) -> Requeue | None:
        if not (obj := await self._find(key)):
            return None
        try:
            return self._requeue(await self._runner.call(self._function, json.to_plain(obj)))
        except (asyncio.CancelledError, Injected):
            raise
        except BaseException as error:
            if isinstance(error, ApiError) and (
                error.reason == "Conflict" or (error.code == 404 and not await self._find(key))
            ):
                raise  # Someone else wrote first, which is no fault of the function's.
            raise self._runner.failed(self._function, describe(obj.kind, *key), error) from None

    def _requeue(self, returned: object) -> Requeue | None:
        if returned is None:
            return None
        if isinstance(returned, bool) or not isinstance(returned, int | float | timedelta):
            raise TypeError(f"a controller returns None, or the seconds until its next call, not {returned!r}")
        delay = returned if isinstance(returned, timedelta) else timedelta(seconds=returned)
        return Requeue(self._context.clock.now() + delay)
