import asyncio
import socket
from contextlib import AsyncExitStack, suppress

import dns.asyncquery
import dns.message
import dns.rcode
import pytest

from tests.alone import context_for
from wherry.network.dns.server import DnsServer


def socket_pair():
    """UDP and TCP, on one loopback port."""
    while True:
        tcp, udp = socket.create_server(("127.0.0.1", 0)), socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError):
            udp.bind(tcp.getsockname())
            return udp, tcp
        udp.close()
        tcp.close()


class Asker:
    def __init__(self, address):
        self.address = address

    async def ask(self, name, type="A", tcp=False, **options):
        send = dns.asyncquery.tcp if tcp else dns.asyncquery.udp
        query = dns.message.make_query(name, type, **options)
        return await send(query, self.address[0], port=self.address[1], timeout=20)

    async def lookup(self, name, type="A"):
        """The records' data, sorted. If there are none, the reason."""
        reply = await self.ask(name, type)
        found = sorted(data.to_text() for group in reply.answer for data in group)
        return found or ("NODATA" if reply.rcode() == 0 else dns.rcode.to_text(reply.rcode()))


class Resolver(asyncio.DatagramProtocol):
    """Stands for the machine's resolver. `reply(query, is_tcp)` gives the messages to send."""

    def __init__(self, reply):
        self.reply, self.asked = reply, []

    def connection_made(self, transport):
        self.transport, self.address = transport, transport.get_extra_info("sockname")

    def datagram_received(self, packet, client):
        query = dns.message.from_wire(packet)
        if query.question[0].rdtype != dns.rdatatype.HINFO:
            self.asked.append(query.question[0].name.to_text())
        for reply in self.reply(query, False):
            self.transport.sendto(reply.to_wire(), client)

    async def converse(self, reader, writer):
        query = dns.message.from_wire(await reader.readexactly(int.from_bytes(await reader.readexactly(2))))
        writer.writelines(reply.to_wire(max_size=65535, prepend_length=True) for reply in self.reply(query, True))
        writer.close()


@pytest.fixture
def sockets():
    made = []
    yield lambda: made.append(socket_pair()) or made[-1]
    for pair in made:
        for each in pair:
            each.close()


@pytest.fixture
async def serve(api, sockets):
    async with AsyncExitStack() as stack:

        async def serve(*resolvers, on=None, stubs=None):
            udp, tcp = on or sockets()
            asker = Asker(udp.getsockname())
            asker.server = DnsServer(context_for(api.running, "dns"), "cluster.local", resolvers, udp, tcp, stubs)
            stack.push_async_callback(asker.server.close)
            await asker.server.start()
            return asker

        yield serve


@pytest.fixture
async def resolver(sockets):
    async with AsyncExitStack() as stack:

        async def start(reply):
            (udp, tcp), made = sockets(), Resolver(reply)
            transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: made, sock=udp)
            stack.callback(transport.close)
            stack.callback((await asyncio.start_server(made.converse, sock=tcp)).close)
            return made

        yield start
