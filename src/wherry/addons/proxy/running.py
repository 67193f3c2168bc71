"""`RunningProxy`: keeps HAProxy true to the parts that it is given, and leaves out only those that it refuses."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from wherry.addons.proxy.haproxy import config, stats
from wherry.addons.proxy.haproxy.backends import Server
from wherry.addons.proxy.haproxy.config import Configuration, Surroundings
from wherry.addons.proxy.haproxy.process import Haproxy, Refused
from wherry.addons.proxy.haproxy.servers import EXPECTED_REPLIES, RunningServers
from wherry.addons.proxy.host import ProxyHost
from wherry.addons.proxy.sockets import ListeningSockets
from wherry.addons.proxy.substitutes import substitutes
from wherry.api.subjects import Subject
from wherry.api.types.objects import Key
from wherry.host import holders, processes
from wherry.pki.keyring import Keyring
from wherry.routing.model import LISTEN_FAILED, REFUSED, Bind, Destination, KeyPair, Part, Problem

log = logging.getLogger(__name__)
_SCRAPE_SECONDS = 2
Parts = Mapping[Subject, Part]  # In the order of their precedence.


class _Refusal(NamedTuple):
    part: Part
    substitute: Part
    message: str


def _stand_in() -> KeyPair:
    """Make a certificate that nobody trusts, from an authority that is made for it and then forgotten."""
    credential = Keyring().authority("ingress").for_server("wherry ingress", ["ingress.invalid"])
    return KeyPair(credential.certificate + credential.key, ())


def cannot_listen(why: object) -> Problem:
    return Problem(LISTEN_FAILED, f"cannot listen, and will try again: {why}")


class RunningProxy:
    """It serves one caller at a time."""

    def __init__(self, host: ProxyHost, servers_of: Callable[[Destination], Collection[Server]]) -> None:
        self._host = host
        self._servers_of = servers_of
        self._haproxy = Haproxy(host.folder)
        self._sockets = ListeningSockets(host)
        self._stand_in = _stand_in()
        self._served: Parts = {}
        self._served_at: set[object] = set()
        self._refused: dict[Subject, _Refusal] = {}
        self._servers: RunningServers | None = None  # None while a new process is due.
        self._is_new = True
        self._destinations: Mapping[str, Destination] = {}  # Of the process that accepts.

    @property
    def pid(self) -> int | None:
        return self._haproxy.pid

    def renew(self) -> None:
        """Have the next `serve` start a new process, even if no part has changed."""
        self._servers = None

    def close(self) -> None:
        self._sockets.close()

    async def serve(self, parts: Parts) -> dict[Subject, Problem]:
        """Serve these parts, and return what is wrong for each owner. Raises OSError if none can be served."""
        if self._is_new and not self._sockets.is_inherited:  # Where sockets cannot be borrowed, they are bound anew.
            await self._haproxy.end()
            await holders.end(self._host.holder)
        self._is_new = False
        self._refused = {owner: each for owner, each in self._refused.items() if parts.get(owner) == each.part}
        if not any(part.rules for part in parts.values()):
            await self._stop()
            return {}
        self._haproxy.make_folder()
        try:
            failures = await self._start(self._without_refused(parts))
        except Refused:
            await self._find_refused(parts)
            try:
                failures = await self._start(self._without_refused(parts))
            except Refused as refusal:
                raise OSError(f"HAProxy does not start: {refusal}") from None
        return self._problems(parts, failures)

    def _problems(self, parts: Parts, failures: Mapping[Bind, OSError]) -> dict[Subject, Problem]:
        problems = {}
        for owner, part in parts.items():
            if owner in self._refused:
                problems[owner] = Problem(REFUSED, self._refused[owner].message)
            for bind in (listener.bind for listener in part.listeners if listener.bind in failures):
                problems.setdefault(owner, cannot_listen(f"{bind}: {failures[bind].strerror or failures[bind]}"))
        return problems

    def _without_refused(self, parts: Parts) -> Parts:
        return {**parts, **{owner: each.substitute for owner, each in self._refused.items()}}

    async def _configure(self, parts: Parts) -> Configuration:
        surroundings = Surroundings(self._sockets.descriptors, self._stand_in, is_root=os.geteuid() == 0)
        try:
            return await asyncio.to_thread(Configuration, parts.values(), surroundings)
        except ValueError as error:
            raise Refused(str(error)) from None

    @property
    def _descriptors(self) -> list[int]:
        return [descriptor for each in self._sockets.descriptors.values() for descriptor in each]

    async def _start(self, parts: Parts) -> Mapping[Bind, OSError]:
        """Have a process serve exactly these parts, and return the ports that cannot be had. Raises Refused."""
        failures = self._sockets.open(config.sockets_for(parts.values()))
        is_same = list(parts.items()) == list(self._served.items()) and self._served_at == set(
            self._sockets.descriptors
        )
        if not self._descriptors:
            await self._stop()
        elif not (is_same and self._servers):
            configuration = await self._configure(parts)
            servers = {each: self._servers_of(each) for each in set(configuration.destinations.values())}
            await self._haproxy.replace(configuration.files(servers.__getitem__), self._descriptors)
            self._served, self._served_at = parts, set(self._sockets.descriptors)
            self._destinations = configuration.destinations
            self._servers = RunningServers(configuration.destinations, servers)
            await self._sockets.hold()
        return failures

    async def _stop(self) -> None:
        pid = self._haproxy.pid
        self._haproxy.retire()
        self._served, self._servers = {}, None
        self._sockets.open(())
        await self._sockets.hold()
        with suppress(TimeoutError):  # Soon after the signal it has closed its sockets, even if it goes on.
            await asyncio.wait_for(processes.exit_of(pid or 0), 0.2)

    async def _find_refused(self, parts: Parts) -> None:
        """Find the changed parts that HAProxy refuses, by halving, and something that it accepts in place of each."""
        trusted = {owner: part for owner, part in self._served.items() if owner in parts}
        changed = [owner for owner, part in self._without_refused(parts).items() if part != trusted.get(owner)]
        # A rule is tried only if its Gateway's listeners are there, so those come first.
        changed.sort(key=lambda owner: bool(parts[owner].rules))

        async def refusal(more: Parts) -> str:
            trial = {**trusted, **more}
            self._sockets.open(config.sockets_for(trial.values()))
            try:
                await self._haproxy.check((await self._configure(trial)).files(lambda _: ()), self._descriptors)
            except Refused as why:
                return str(why)
            trusted.update(more)
            return ""

        async def admit(owners: Sequence[Subject]) -> None:
            if not owners or not (why := await refusal({owner: parts[owner] for owner in owners})):
                return
            if len(owners) > 1:
                await admit(owners[: len(owners) // 2])
                await admit(owners[len(owners) // 2 :])
                return
            (owner,) = owners
            for substitute, outcome in substitutes(parts[owner], self._served.get(owner)):
                if not await refusal({owner: substitute}):
                    self._refused[owner] = _Refusal(
                        parts[owner], substitute, f"the proxy refuses this: {why}. {outcome}"
                    )
                    return

        await admit(changed)

    async def follow_endpoints(self, services: Collection[Key]) -> None:
        """Give the running process these Services' endpoints. If it does not take them, a new one is due."""
        if not (servers := self._servers):
            return
        changed = [destination for destination in servers if destination.service in services]
        commands = [command for each in changed for command in servers.change(each, self._servers_of(each))]
        try:
            await self._haproxy.command(commands, EXPECTED_REPLIES)
        except OSError as error:
            log.warning("the proxy did not take new endpoints, and is replaced: %s", error)
            self.renew()
        if commands and servers.is_cluttered:
            self.renew()

    async def metrics(self) -> list[str]:
        try:
            return stats.lines(await self._haproxy.ask(stats.COMMAND, _SCRAPE_SECONDS), self._destinations)
        except OSError:
            return [stats.UP.line(0)]

    @property
    def is_due(self) -> bool:
        """Whether there is something to serve, and a new process must do it."""
        return bool(self._served) and not self._servers
