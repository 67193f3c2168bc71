"""Puts one question to one resolver."""

import asyncio
import socket
from contextlib import closing, suppress

import dns.exception
import dns.flags
import dns.message
from dns.rcode import Rcode

from wherry.network.dns.messages import LARGEST_MESSAGE, DnsAnswer, DnsQuestion

Address = tuple[str, int]


def framed(packet: bytes) -> bytes:
    return len(packet).to_bytes(2) + packet


async def read_frame(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(int.from_bytes(await reader.readexactly(2)))


async def exchange(question: DnsQuestion, resolver: Address) -> DnsAnswer:
    """Ask a resolver. Raises OSError or EOFError. The caller sets the time limit."""
    query = question.as_query()
    reply = await _over_udp(query, resolver)
    if reply.rcode() == Rcode.FORMERR:  # As from a home router that predates EDNS.
        query.use_edns(False)
        reply = await _over_udp(query, resolver)
    return DnsAnswer.of(await _over_tcp(query, resolver) if reply.flags & dns.flags.TC else reply)


def _reply_to(query: dns.message.Message, packet: bytes) -> dns.message.Message | None:
    with suppress(dns.exception.DNSException):
        try:
            reply = dns.message.from_wire(packet, raise_on_truncation=True)
        except dns.message.Truncated as cut:  # It may end in the middle of a record.
            reply = cut.kwargs["message"]
        return reply if query.is_response(reply) else None
    return None


async def _over_udp(query: dns.message.Message, resolver: Address) -> dns.message.Message:
    # A socket of its own has a port that a forger must guess, and hears at once that nobody listens.
    family, *_, address = socket.getaddrinfo(*resolver, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as own:
        own.setblocking(False)
        own.connect(address)
        own.send(query.to_wire())
        while True:
            if reply := _reply_to(query, await asyncio.get_running_loop().sock_recv(own, LARGEST_MESSAGE)):
                return reply


async def _over_tcp(query: dns.message.Message, resolver: Address) -> dns.message.Message:
    reader, writer = await asyncio.open_connection(*resolver)
    with closing(writer):
        writer.write(framed(query.to_wire()))
        if reply := _reply_to(query, await read_frame(reader)):
            return reply
    raise OSError("the reply does not answer the question")
