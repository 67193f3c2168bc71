"""Answers DNS queries on a pair of sockets."""

import asyncio
import random
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

import dns.message
import dns.name
import dns.rcode
from dns.rdatatype import RdataType
from dns.rdtypes.ANY.CNAME import CNAME

from wherry.client.context import Context
from wherry.clock import checkpoint, stopwatch
from wherry.metrics import counter, histogram
from wherry.network.dns import messages
from wherry.network.dns.directory import Directory
from wherry.network.dns.exchange import framed, read_frame
from wherry.network.dns.forwarding import Forwarder
from wherry.network.dns.messages import FAILURE, DnsAnswer, DnsQuestion, ResourceRecord
from wherry.network.dns.zone import Zone

_Later = Callable[[], Awaitable[bytes]]

IDLE_SECONDS = 10.0
MOST_CONNECTIONS = 256
_MOST_WAITING = 2048
_DATAGRAMS_A_TURN = 32
_LONGEST_CHAIN = 8
_NOT_FOLLOWED = (RdataType.CNAME, RdataType.ANY)
_COUNTED_TYPES = (RdataType.A, RdataType.AAAA, RdataType.PTR, RdataType.SRV)
_RESPONSES = counter("wherry_dns_responses_total", "Answers to DNS queries.", "rcode", "type")
_DURATION = histogram("wherry_dns_request_duration_seconds", "Time to find an answer.")


class DnsServer:
    """Serves DNS on a UDP and a TCP socket.

    Another process may hold the sockets too, and keep them open across a restart: they are never shut down.
    """

    def __init__(
        self,
        context: Context,
        domain: str,
        resolvers: Sequence[tuple[str, int]],
        udp: socket.socket,
        tcp: socket.socket,
        stub_domains: Mapping[str, Sequence[tuple[str, int]]] | None = None,
    ) -> None:
        self._tasks = context.tasks.scope()
        self._udp = udp
        self._tcp = tcp
        self._zone = Zone(dns.name.from_text(domain), Directory(context.informers))
        by_domain = {".": resolvers, **(stub_domains or {})}
        named = {dns.name.from_text(name): each for name, each in by_domain.items()}
        self._forwarders = {name: Forwarder(self._tasks, each, name) for name, each in named.items()}
        self._listener: asyncio.Server | None = None
        self._connections: dict[asyncio.StreamWriter, None] = {}  # The one that has been quiet the longest is first.
        self._waiting = 0

    async def start(self) -> None:
        await self._zone.directory.synced()  # Until then, queries wait in the sockets: a wrong "no" would be cached.
        self._listener = await asyncio.start_server(self._connected, sock=self._tcp, backlog=MOST_CONNECTIONS)
        self._udp.setblocking(False)
        asyncio.get_running_loop().add_reader(self._udp.fileno(), self._read_datagrams)

    async def close(self) -> None:
        if listener := self._listener:
            self._listener = None
            asyncio.get_running_loop().remove_reader(self._udp.fileno())
            listener.close()
        for writer in self._connections:
            writer.transport.abort()
        await self._tasks.stop()
        self._udp.close()
        self._tcp.close()

    def _read_datagrams(self) -> None:
        for _ in range(_DATAGRAMS_A_TURN):
            try:
                packet, client = self._udp.recvfrom(messages.LARGEST_MESSAGE)
            except OSError:
                return
            reply = self._reply(packet, messages.datagram_size)
            if isinstance(reply, bytes):
                self._send(reply, client)
            else:
                self._waiting += 1
                self._tasks.spawn(self._send_later(reply, client), "answering a DNS query")

    def _send(self, reply: bytes, client: tuple[str, int]) -> None:
        if reply:
            with suppress(OSError):  # The client asks again.
                self._udp.sendto(reply, client)

    async def _send_later(self, reply: _Later, client: tuple[str, int]) -> None:
        try:
            self._send(await reply(), client)
        finally:
            self._waiting -= 1

    def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._tasks.stopped:
            writer.transport.abort()
            return
        if len(self._connections) >= MOST_CONNECTIONS:  # Refusing the new one would let one pod lock the others out.
            quietest = next(iter(self._connections))
            del self._connections[quietest]
            quietest.transport.abort()
        self._connections[writer] = None
        writer.transport.set_write_buffer_limits(0)  # So a reply that has been drained survives an abort.
        self._tasks.spawn(self._serve_connection(reader, writer), "a DNS connection")

    async def _serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with self._tasks.idle(), suppress(OSError, EOFError):
            while writer in self._connections:
                self._connections[writer] = self._connections.pop(writer)
                async with asyncio.timeout(IDLE_SECONDS):
                    packet = await read_frame(reader)
                reply = self._reply(packet, lambda _: messages.LARGEST_MESSAGE)
                if not (packet := reply if isinstance(reply, bytes) else await reply()) or writer.is_closing():
                    break
                writer.write(framed(packet))
                async with asyncio.timeout(IDLE_SECONDS):
                    await writer.drain()
                await checkpoint()
        self._connections.pop(writer, None)
        writer.transport.abort()

    def _reply(self, packet: bytes, size_for: Callable[[dns.message.Message], int]) -> bytes | _Later:
        try:
            query = messages.parse(packet)
        except messages.Rejection as rejection:
            return rejection.reply
        began, question = stopwatch(), DnsQuestion.of(query)
        kind = question.type.name if question.type in _COUNTED_TYPES else "other"

        def render(answer: DnsAnswer) -> bytes:
            if (metrics := self._tasks.metrics).is_on:
                metrics.add(_RESPONSES, dns.rcode.to_text(answer.code), kind)
                metrics.observe(_DURATION, stopwatch() - began)
            return messages.render(query, answer, size_for(query))

        try:
            aliases, question, answer = self._follow(question)
        except dns.name.NameTooLong:  # A long domain, with a long Service and host name in front of it.
            return render(FAILURE)
        if answer := answer or self._forwarder_for(question).at_once(question):
            return render(_behind(aliases, answer))
        if self._waiting >= _MOST_WAITING:
            return render(FAILURE)

        async def later() -> bytes:
            return render(_behind(aliases, await self._forwarder_for(question).answer(question)))

        return later

    def _forwarder_for(self, question: DnsQuestion) -> Forwarder:
        """Return the forwarder of the closest stub domain, or else that of the machine's resolvers."""
        name = question.name
        while name not in self._forwarders:
            name = name.parent()
        return self._forwarders[name]

    def _follow(self, question: DnsQuestion) -> tuple[list[ResourceRecord], DnsQuestion, DnsAnswer | None]:
        """Return the cluster's CNAMEs on the way, the question that they lead to, and its answer if that is ours."""
        aliases: list[ResourceRecord] = []
        while answer := self._zone.answer(question.name, question.type):
            match answer.records:
                case [ResourceRecord(data=CNAME(target=target)) as alias] if question.type not in _NOT_FOLLOWED:
                    if len(aliases) == _LONGEST_CHAIN:
                        return [], question, FAILURE
                    aliases.append(alias)
                    question = question._replace(name=target)
                case records:  # Most clients take the first address.
                    return aliases, question, answer._replace(records=random.sample(records, len(records)))
        return aliases, question, None


def _behind(aliases: Sequence[ResourceRecord], answer: DnsAnswer) -> DnsAnswer:
    """Put the aliases in front of their target's answer.

    The Service exists whatever became of its target, so the client's search ends here.
    """
    if not aliases:
        return answer
    return DnsAnswer(records=[*aliases, *answer.records], additional=answer.additional, is_authoritative=True)
