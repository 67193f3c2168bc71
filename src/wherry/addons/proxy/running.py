"""`RunningProxy`: keeps HAProxy true to the parts that it is given, and leaves out only those that it refuses."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from wherry.addons.proxy.haproxy import config, stats
from wherry.addons.proxy.haproxy.backends import Server
from wherry.addons.proxy.haproxy.config import Configuration, Surroundings
from wherry.addons.proxy.haproxy.process import Haproxy, Refused
from wherry.addons.proxy.haproxy.servers import EXPECTED_REPLIES, RunningServers
from wherry.addons.proxy.host import ProxyHost
from wherry.addons.proxy.sockets import ListeningSockets
from wherry.api.types.objects import Key
from wherry.host import holders, processes
from wherry.pki.keyring import Keyring
from wherry.routing.model import LISTEN_FAILED, REFUSED, Bind, Destination, KeyPair, Owner, Part, Problem

log = logging.getLogger(__name__)
_SCRAPE_SECONDS = 2
Parts = Mapping[Owner, Part]  # In the order of their precedence.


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
        self._refused: dict[Owner, tuple[Part, str]] = {}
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

    async def serve(self, parts: Parts) -> dict[Owner, Problem]:
        """Serve these parts, and return what is wrong for each owner. Raises OSError if none can be served."""
        if self._is_new and not self._sockets.is_inherited:  # Where sockets cannot be borrowed, they are bound anew.
            await self._haproxy.end()
            await holders.end(self._host.holder)
        self._is_new = False
        self._refused = {owner: each for owner, each in self._refused.items() if parts.get(owner) == each[0]}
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

    def _problems(self, parts: Parts, failures: Mapping[Bind, OSError]) -> dict[Owner, Problem]:
        problems = {}
        for owner, part in parts.items():
            if owner in self._refused:
                kept = "Its last good version is served" if owner in self._served else "It is not served"
                problems[owner] = Problem(REFUSED, f"the proxy refuses this: {self._refused[owner][1]}. {kept}")
            for bind in (listener.bind for listener in part.listeners if listener.bind in failures):
                problems.setdefault(owner, cannot_listen(f"{bind}: {failures[bind].strerror or failures[bind]}"))
        return problems

    def _without_refused(self, parts: Parts) -> Parts:
        """Return the parts, with the last good version in place of each that was refused."""
        found = {owner: self._served.get(owner) if owner in self._refused else part for owner, part in parts.items()}
        return {owner: part for owner, part in found.items() if part}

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
        """Find the changed parts that HAProxy refuses, by halving."""
        trusted = {owner: part for owner, part in self._served.items() if owner in parts}
        # A rule needs its Gateway's listeners to be tried at all, so those come first.
        changed = [owner for owner, part in self._without_refused(parts).items() if part != trusted.get(owner)]
        changed.sort(key=lambda owner: bool(parts[owner].rules))

        async def admit(owners: Sequence[Owner]) -> None:
            trial = {**trusted, **{owner: parts[owner] for owner in owners}}
            try:
                configuration = await self._configure(trial)
                await self._haproxy.check(configuration.files(lambda _: ()), self._descriptors)
                trusted.update(trial)
            except Refused as refusal:
                if len(owners) == 1:
                    self._refused[owners[0]] = parts[owners[0]], str(refusal)
                elif owners:
                    await admit(owners[: len(owners) // 2])
                    await admit(owners[len(owners) // 2 :])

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
