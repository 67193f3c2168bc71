import asyncio
import random
import socket
from contextlib import closing

import dns.edns
import dns.message
import dns.opcode
import dns.rrset
import pytest
from dns.rcode import Rcode

from tests.builders import service
from tests.sampling import examples
from tests.scrapes import Page
from wherry.network.dns import server
from wherry.network.dns.exchange import framed, read_frame

POD = "1-2-3-4.default.pod.cluster.local"


def query(name=POD, type="A", **options):
    return dns.message.make_query(name, type, **options)


@pytest.fixture
def client():
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.setblocking(False)
        yield client


async def receive(client):
    return await asyncio.wait_for(asyncio.get_running_loop().sock_recv(client, 4096), 20)


async def test_answers_are_counted_once_someone_scrapes(api, serve):
    asker, metrics = await serve(), api.running.tasks.metrics
    await asker.lookup(POD)
    await metrics.scrape()
    for name, kind in ((POD, "A"), ("no.default.svc.cluster.local", "TYPE4000")):
        await asker.lookup(name, kind)

    page = Page("".join(await metrics.scrape()))

    for rcode, kind in (("NOERROR", "A"), ("NXDOMAIN", "other")):
        assert page.value("wherry_dns_responses_total", rcode=rcode, type=kind) == 1


@pytest.mark.waits
async def test_a_connection_carries_several_queries_and_ends_when_idle(serve, monkeypatch):
    monkeypatch.setattr(server, "IDLE_SECONDS", 0.5)
    reader, writer = await asyncio.open_connection(*(await serve()).address)
    with closing(writer):
        writer.write(b"".join(framed(query(id=number).to_wire()) for number in range(3)) + b"\x00")
        assert [dns.message.from_wire(await read_frame(reader)).id for _ in range(3)] == [0, 1, 2]
        assert await reader.read() == b""


async def test_idle_connections_make_way_for_new_ones(serve, monkeypatch):
    monkeypatch.setattr(server, "MOST_CONNECTIONS", 1)
    monkeypatch.setattr(server, "IDLE_SECONDS", 1000)
    names = await serve()
    reader, writer = await asyncio.open_connection(*names.address)
    with closing(writer):
        assert (await names.ask(POD, tcp=True)).answer
        assert await reader.read() == b""


async def test_queries_sent_during_a_restart_are_answered_after_it(api, serve, sockets, client):
    await api.apply(service("web"))
    held = sockets()
    names = await serve(on=[each.dup() for each in held])
    await names.server.close()
    packet = query("web.default.svc.cluster.local").to_wire()
    client.sendto(packet, names.address)
    reader, writer = await asyncio.open_connection(*names.address)
    with closing(writer):
        writer.write(framed(packet))
        await serve(on=held)
        assert dns.message.from_wire(await receive(client)).answer
        assert dns.message.from_wire(await read_frame(reader)).answer


async def test_what_is_not_served_is_refused_by_its_code(serve, client):
    names, update = await serve(), query()
    update.set_opcode(dns.opcode.NOTIFY)
    for packet, code in (
        (update.to_wire(), Rcode.NOTIMP),
        (query(use_edns=1).to_wire(), Rcode.BADVERS),
        (query("cluster.local", "AXFR").to_wire(), Rcode.REFUSED),
        (query("version.bind", "TXT", rdclass="CH").to_wire(), Rcode.REFUSED),
        (query().to_wire()[:-1], Rcode.FORMERR),
        (query().to_wire()[:12] + b"\xc0\x0c\x00\x01\x00\x01", Rcode.FORMERR),  # A name that points at itself.
        (bytes(12), Rcode.FORMERR),
    ):
        client.sendto(packet, names.address)
        assert dns.message.from_wire(await receive(client)).rcode() == code


def damaged(rng, packet):
    packet = bytearray(packet)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(packet) + 1)
        packet[at : at + rng.choice((0, 1, 1, 1, 1, 2, 99))] = rng.randbytes(rng.choice((0, 1, 1, 1, 1, 2)))
    return bytes(packet)


@pytest.mark.parametrize("seed", range(3))
async def test_a_damaged_packet_gets_a_well_formed_reply_unless_it_is_no_query(api, serve, client, caplog, seed):
    await api.apply(service("web"))
    names, rng, signed = await serve(), random.Random(seed), query(id=1)
    signed.additional.append(dns.rrset.from_text("key.", 0, "ANY", "TSIG", "hmac-sha256. 1 300 3 YWJj 1 NOERROR 0"))
    options = [dns.edns.ECSOption("192.0.2.0", 24), dns.edns.GenericOption(10, b"12345678")]
    whole = [
        query(id=1).to_wire(),
        query("_http._tcp.web.default.svc.cluster.local", "SRV", id=1, options=options).to_wire(),
        query("1.0.96.10.in-addr.arpa", "PTR", id=1, want_dnssec=True).to_wire(),
        query("0." * 32 + "ip6.arpa", "PTR", id=1).to_wire(),
        signed.to_wire(),
    ]
    for _ in range(examples(1500)):
        packet = damaged(rng, rng.choice(whole))
        client.sendto(packet, names.address)
        if len(packet) >= 12 and packet[2] < 0x80:
            reply = await receive(client)
            assert reply[:2] == packet[:2], packet
            assert reply[2] >= 0x80, packet
            assert len(reply) == 12 or dns.message.from_wire(reply).question, packet
    client.sendto(query().to_wire(), names.address)
    assert dns.message.from_wire(await receive(client)).answer[0][0].address == "1.2.3.4"
    assert not caplog.records


async def test_an_srv_target_is_spelled_out(api, serve, client):
    await api.apply(service("web"))
    asked = query("web.default.svc.cluster.local", "SRV")
    client.sendto(asked.to_wire(), (await serve()).address)
    assert (await receive(client)).count(asked.question[0].name.to_wire()) == 2
