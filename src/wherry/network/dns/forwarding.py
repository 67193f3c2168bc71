"""Gets the answers that the cluster does not have from the machine's resolvers, or a stub domain's."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from dns.name import Name
from dns.rcode import Rcode
from dns.rdatatype import RdataType

from wherry.clock import RealClock
from wherry.network.dns.cache import Cache
from wherry.network.dns.exchange import Address, exchange
from wherry.network.dns.messages import FAILURE, DnsAnswer, DnsQuestion
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
_SECONDS_IN_ALL = 4.5  # A C library gives up after five.
_MOST_AT_ONCE = 256  # Each holds a descriptor.
_SECONDS_SKIPPED = 60


@dataclass(eq=False)
class _Resolver:
    address: Address
    probe: Name | None = None  # A name that only this resolver has been told. If we are asked for it, there is a loop.
    skipped_until: float = 0


class Forwarder:
    def __init__(self, tasks: Tasks, resolvers: Sequence[Address], domain: Name) -> None:
        """Prepare to ask these resolvers, for names in this domain."""
        self._domain = domain
        self._tasks = tasks
        self._clock = RealClock()
        self._cache = Cache()
        self._resolvers = [_Resolver(address) for address in resolvers]  # A silent one goes to the back.
        self._asking: dict[DnsQuestion, asyncio.Task[DnsAnswer]] = {}

    def at_once(self, question: DnsQuestion) -> DnsAnswer | None:
        """Return the answer, if nobody need be asked."""
        if self._is_own_probe(question.name):
            return DnsAnswer(Rcode.REFUSED)
        return self._cache.get(question, self._clock.now()) or (None if self._trusted() else FAILURE)

    async def answer(self, question: DnsQuestion) -> DnsAnswer:
        """Ask the resolvers.

        Those who ask the same share one exchange, so a question that comes back to us goes no further.
        """
        if question not in self._asking:
            if len(self._asking) >= _MOST_AT_ONCE:
                return FAILURE
            self._asking[question] = self._tasks.spawn(self._ask_in_turn(question), "forwarding a DNS query")
            self._asking[question].add_done_callback(lambda _: self._asking.pop(question))
        return await asyncio.shield(self._asking[question])

    def _trusted(self) -> list[_Resolver]:
        now = self._clock.now().timestamp()
        return [resolver for resolver in self._resolvers if resolver.skipped_until <= now]

    def _is_own_probe(self, name: Name) -> bool:
        for resolver in self._resolvers:
            if resolver.probe == name:
                resolver.probe = None
                resolver.skipped_until = self._clock.now().timestamp() + _SECONDS_SKIPPED
                log.error(
                    "the resolver %s sends queries back to the cluster's DNS, and is passed over. "
                    "Point it, the machine's resolv.conf or network.stub-domains at another server",
                    resolver.address[0],
                )
                return True
        return False

    async def _ask_in_turn(self, question: DnsQuestion) -> DnsAnswer:
        resolvers = self._trusted()
        for resolver in resolvers:
            if not resolver.probe:
                resolver.probe = Name([secrets.token_hex(8), "wherry-loop-check", *self._domain.labels])
                probe = DnsQuestion(resolver.probe, RdataType.HINFO)
                self._tasks.spawn(_ask(probe, resolver, _SECONDS_IN_ALL), "looking for a DNS loop")
            answer = await _ask(question, resolver, _SECONDS_IN_ALL / min(len(resolvers), 3))
            if answer.code in (Rcode.NOERROR, Rcode.NXDOMAIN):
                self._cache.put(question, answer, self._clock.now())
                return answer
            if answer is FAILURE:  # A resolver that says so itself is alive, and keeps its place.
                self._resolvers.remove(resolver)
                self._resolvers.append(resolver)
        return FAILURE


async def _ask(question: DnsQuestion, resolver: _Resolver, seconds: float) -> DnsAnswer:
    with suppress(OSError, EOFError):
        async with asyncio.timeout(seconds):
            return await exchange(question, resolver.address)
    return FAILURE
