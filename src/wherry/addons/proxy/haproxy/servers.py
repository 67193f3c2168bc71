"""`RunningServers`: changes the servers of a running HAProxy, so that a new endpoint needs no new process."""

from collections.abc import Collection, Iterator, Mapping

from wherry.addons.proxy.haproxy.backends import Server
from wherry.routing.model import Destination

EXPECTED_REPLIES = ("New server registered.",)
_MOST_DISABLED = 2000


class RunningServers:
    """What one process has. A server that has gone is only disabled, since a request may still be using it."""

    def __init__(
        self, destinations: Mapping[str, Destination], servers: Mapping[Destination, Collection[Server]]
    ) -> None:
        self._backends: dict[Destination, list[str]] = {}
        for name, destination in destinations.items():
            self._backends.setdefault(destination, []).append(name)
        self._enabled = {destination: set(each) for destination, each in servers.items()}
        self._known = {destination: set(each) for destination, each in servers.items()}

    def __iter__(self) -> Iterator[Destination]:
        return iter(self._backends)

    @property
    def is_cluttered(self) -> bool:
        """Whether so many are disabled that a new process is due."""
        return sum(len(self._known[each]) - len(self._enabled[each]) for each in self._backends) > _MOST_DISABLED

    def change(self, destination: Destination, wanted: Collection[Server]) -> list[str]:
        """Return the commands that give a destination these servers, and note them as done."""
        before, now = self._enabled[destination], set(wanted)
        commands = []
        for backend in self._backends[destination]:
            for each in sorted(now - self._known[destination]):
                commands.append(f"add server {backend}/{each.name} {each.declaration(destination)}")  # noqa: PERF401
            # In this order, so that the back end is never left with none.
            commands += (f"enable server {backend}/{each.name}" for each in sorted(now - before))
            commands += (f"disable server {backend}/{each.name}" for each in sorted(before - now))
        self._enabled[destination] = now
        self._known[destination] |= now
        return commands
