"""Waits, in real time, for one object or several to reach a state."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.objects import Key, Object, Resource
from wherry.client.base import Client
from wherry.extensions.kinds import describe
from wherry.extensions.runner import Function, FunctionRunner, name_of

_LONGEST_STATE = 2000


@dataclass
class Wait:
    """A wait for the object that has the `name` or, without one, for those that have the `labels`."""

    runner: FunctionRunner
    resource: Resource[Object]
    namespace: str
    name: str | None
    labels: str
    count: int | None
    condition: str | None
    until: Function | None
    gone: bool

    def __post_init__(self) -> None:
        if self.gone and (self.condition or self.until or self.count is not None):
            raise ValueError("gone=True goes with neither condition, until nor count")
        if self.name is not None and (not self.name or self.labels or self.count is not None):
            raise ValueError("give either the name of one object, or labels and a count for several")
        if self.count is not None and (type(self.count) is not int or self.count < 0):
            raise ValueError(f"count must be a whole number that is not negative, not {self.count!r}")
        self.is_over = False
        self._ready: dict[Key, Object] = {}
        self._unready: dict[Key, tuple[Object, str]] = {}  # With why not.

    async def run(self, client: Client, seconds: float) -> None:
        """Wait, and set `is_over` if the state was reached. However short the time, it looks once."""
        await self._look(client)
        if not self.is_over:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._follow(client)

    @property
    def _selectors(self) -> dict[str, Any]:
        return {"labels": self.labels, "fields": f"metadata.name={self.name}" if self.name else ""}

    async def _look(self, client: Client) -> str:
        """Judge the present state, and return its resource version."""
        listing = await client.list(self.resource, self.namespace, **self._selectors)
        self._ready, self._unready = {}, {}
        for obj in listing.items:
            await self._judge(obj)
        self._conclude()
        return listing.resource_version

    async def _follow(self, client: Client) -> None:
        """Judge each state of the objects, also one that lasts only a moment."""
        while not self.is_over:
            try:
                version = await self._look(client)
                if not self.is_over:
                    await self._watch(client, version)
            except ApiError as error:
                if error.code == 404 and self.gone:  # With their definition.
                    self.is_over = True
                elif error.code != 410:
                    raise

    async def _watch(self, client: Client, version: str) -> None:
        async with aclosing(client.watch(self.resource, self.namespace, since=version, **self._selectors)) as changes:
            async for change in changes:
                if change.type == "DELETED":
                    self._ready.pop(change.object.key, None)
                    self._unready.pop(change.object.key, None)
                elif change.type != "BOOKMARK":
                    await self._judge(change.object)
                if self._conclude():
                    return

    def _conclude(self) -> bool:
        if self.count is not None:
            self.is_over = len(self._ready) == self.count
        else:
            self.is_over = not self._unready and (self.gone or bool(self._ready))
        return self.is_over

    async def _judge(self, obj: Object) -> None:
        if self.gone:
            finalizers = ", ".join(obj.metadata.finalizers)
            held = f"the finalizers {finalizers} hold it" if finalizers else "it is still being deleted"
            obstacle = held if obj.is_terminating else "nobody has deleted it"
        else:
            obstacle = (self.condition and _lack(json.to_plain(obj), self.condition)) or await self._objection(obj)
        if obstacle:
            self._ready.pop(obj.key, None)
            self._unready[obj.key] = obj, obstacle
        else:
            self._unready.pop(obj.key, None)
            self._ready[obj.key] = obj

    def result(self) -> Any:
        """Return the object or, without a name, a list of them."""
        objects = [json.to_plain(self._ready[key]) for key in sorted(self._ready)]
        return next(iter(objects), {}) if self.name else objects

    def example(self) -> str | None:
        """Return the name of an object that is in the way."""
        return self.name or min(self._unready, default=("", None))[1]

    def subject(self) -> str:
        if self.name:
            return describe(self.resource.kind, self.namespace, self.name)
        amount = "the" if self.count is None else str(self.count)
        where = f" in {self.namespace}" * bool(self.namespace) + f" with {self.labels}" * bool(self.labels)
        return f"{amount} {self.resource.plural}{where}"

    def obstacle(self) -> str:
        obj, why = self._unready[min(self._unready)] if self._unready else (None, "")
        if self.name:
            return why or "it does not exist"
        total = len(self._ready) + len(self._unready)
        if not obj:
            return f"there {'is' if total == 1 else 'are'} {total or 'none'}"
        return f"{len(self._ready)} of {total} are as asked. Of {obj.metadata.name}, {why}"

    async def _objection(self, obj: Object) -> str:
        if not self.until:
            return ""
        try:
            verdict = await self.runner.call(self.until, json.to_plain(obj))
        except LookupError as error:  # A field such as `status` that is not there yet.
            return f"{name_of(self.until)} raised {error!r}"
        return "" if verdict else f"{name_of(self.until)} returned {verdict!r}"

    def last_seen(self) -> str:
        from wherry.api.codecs import yaml

        if not self._unready:
            return ""
        seen = json.to_plain(self._unready[min(self._unready)][0])
        state = {key: seen[key] for key in ("status",) if key in seen}
        hidden = ("apiVersion", "kind", "metadata", *(["data"] if seen["kind"] == "Secret" else []))
        state = state or {key: value for key, value in seen.items() if key not in hidden}
        return f"It was last seen with:\n{yaml.encode(state).decode()[:_LONGEST_STATE].rstrip()}" if state else ""


def _lack(obj: dict[str, Any], condition: str) -> str:
    """Say why an object lacks a condition. As under `kubectl wait`, one counts only if it is about the present spec."""
    name, _, wanted = condition.partition("=")
    status = obj.get("status") or {}
    conditions = {each.get("type", "").lower(): each for each in status.get("conditions") or ()}
    if not (found := conditions.get(name.lower())):
        others = ", ".join(each.get("type", "") for each in conditions.values())
        return f"it has no condition {name}{f', only {others}' if others else ''}"
    if str(found.get("status")).lower() != (wanted.lower() or "true"):
        why = ": ".join(filter(None, (found.get("reason"), found.get("message"))))
        return f"{found['type']} is {found.get('status')}{f' ({why})' if why else ''}"
    generation = obj["metadata"].get("generation", 0)
    observed = found.get("observedGeneration") or status.get("observedGeneration") or generation
    return f"its status is about generation {observed}, not {generation}" if observed < generation else ""
