"""Waits, in real time, for one object to reach a state."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.types.objects import Object, Resource
from wherry.client.base import Client
from wherry.extensions.runner import Function, FunctionRunner, name_of

_LONGEST_STATE = 2000


@dataclass
class Wait:
    runner: FunctionRunner
    condition: str | None
    until: Function | None
    gone: bool

    def __post_init__(self) -> None:
        if self.gone and (self.condition or self.until):
            raise ValueError("gone=True goes with neither condition nor until")
        self.seen: dict[str, Any] | None = None
        self.obstacle = "it had not been read yet"

    async def run(self, client: Client, resource: Resource[Object], name: str, namespace: str, seconds: float) -> None:
        """Wait, and leave `obstacle` empty if the state was reached. However short the time, it looks once."""
        if not await self._is_over(await client.find(resource, name, namespace)):
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._follow(client, resource, name, namespace)

    async def _follow(self, client: Client, resource: Resource[Object], name: str, namespace: str) -> None:
        """Judge each state of the object, also one that lasts only a moment."""
        fields = f"metadata.name={name}"
        while True:
            try:
                listing = await client.list(resource, namespace, fields=fields)
                if await self._is_over(next(iter(listing.items), None)):
                    return
                changes = client.watch(resource, namespace, since=listing.resource_version, fields=fields)
                async with aclosing(changes):
                    async for change in changes:
                        obj = None if change.type == "DELETED" else change.object
                        if change.type != "BOOKMARK" and await self._is_over(obj):
                            return
            except ApiError as error:
                if error.code == 404 and self.gone:  # With its definition.
                    await self._is_over(None)
                    return
                if error.code != 410:
                    raise

    async def _is_over(self, obj: Object | None) -> bool:
        self.seen = seen = json.to_plain(obj) if obj else None
        if not obj or not seen:
            self.obstacle = "" if self.gone else "it does not exist"
        elif self.gone:
            finalizers = ", ".join(obj.metadata.finalizers)
            held = f"the finalizers {finalizers} hold it" if finalizers else "it is still being deleted"
            self.obstacle = held if obj.is_terminating else "nobody has deleted it"
        else:
            self.obstacle = (self.condition and _lack(seen, self.condition)) or await self._objection(obj)
        return not self.obstacle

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

        if not self.seen:
            return ""
        state = {key: self.seen[key] for key in ("status",) if key in self.seen}
        hidden = ("apiVersion", "kind", "metadata", *(["data"] if self.seen["kind"] == "Secret" else []))
        state = state or {key: value for key, value in self.seen.items() if key not in hidden}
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
