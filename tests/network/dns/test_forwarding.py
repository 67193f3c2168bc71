import asyncio
from datetime import UTC, datetime, timedelta

import dns.flags
import dns.message
import dns.name
import dns.rrset
import pytest
from dns.rcode import Rcode
from dns.rdatatype import RdataType

from tests.alone import until
from tests.builders import resource
from wherry.network.dns import forwarding
from wherry.network.dns.cache import Cache
from wherry.network.dns.messages import DnsAnswer, DnsQuestion
from wherry.network.dns.resolvers import usable

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def reply_to(query, *data, code=Rcode.NOERROR, ttl=300):
    reply, asked = dns.message.make_response(query), query.question[0]
    reply.set_rcode(code)
    if data and asked.rdtype != RdataType.HINFO:
        reply.answer.append(dns.rrset.from_text(asked.name, ttl, "IN", asked.rdtype, *data))
    else:
        reply.authority.append(dns.rrset.from_text("test.", ttl, "IN", "SOA", "ns.test. me.test. 1 1 1 1 20"))
    return reply


def saying(*data, **options):
    return lambda query, _: [reply_to(query, *data, **options)]


async def test_the_closest_stub_domain_has_its_names_and_no_other_resolver_hears_them(serve, resolver):
    machine, office, lab = [await resolver(saying(f"192.0.2.{number}")) for number in (1, 2, 3)]
    failing = await resolver(saying(code=Rcode.SERVFAIL))
    stubs = {"corp.test": [office.address], "lab.corp.test": [lab.address], "local": [failing.address]}
    names = await serve(machine.address, stubs=stubs)
    expected = {"corp.test": "2", "a.CORP.test": "2", "a.lab.corp.test": "3", "notcorp.test": "1"}
    assert {name: (await names.lookup(name))[0][-1] for name in expected} == expected
    assert [await names.lookup(name) for name in ("printer.local", "a.cluster.local")] == ["SERVFAIL", "NXDOMAIN"]
    assert machine.asked == ["notcorp.test."]


async def test_other_names_are_forwarded_once(serve, resolver):
    outside = await resolver(saying("192.0.2.1"))
    names = await serve(outside.address)
    together = await asyncio.gather(*(names.lookup("example.test") for _ in range(5)))
    assert [*together, await names.lookup("EXAMPLE.test")] == [["192.0.2.1"]] * 6
    assert await names.lookup("missing.cluster.local") == "NXDOMAIN"
    assert outside.asked == ["example.test."]


async def test_a_missing_name_is_remembered(serve, resolver):
    outside = await resolver(saying(code=Rcode.NXDOMAIN))
    names = await serve(outside.address)
    assert [await names.lookup("1.2.0.192.in-addr.arpa", "PTR") for _ in range(2)] == ["NXDOMAIN"] * 2
    assert len(outside.asked) == 1


async def test_an_external_name_comes_with_its_targets_address(api, serve, resolver):
    names = await serve((await resolver(saying("192.0.2.1"))).address)
    await api.apply(resource("v1", "Service", "db", spec={"type": "ExternalName", "externalName": "example.test"}))
    reply = await names.ask("db.default.svc.cluster.local", tcp=True)
    assert [group[0].to_text() for group in reply.answer] == ["example.test.", "192.0.2.1"]


@pytest.mark.waits
async def test_resolvers_that_fail_are_passed_over(serve, resolver, monkeypatch):
    monkeypatch.setattr(forwarding, "_SECONDS_IN_ALL", 1.5)
    silent, refusing = await resolver(lambda *_: []), await resolver(saying(code=Rcode.REFUSED))
    names = await serve(silent.address, refusing.address, (await resolver(saying("192.0.2.1"))).address)
    assert [await names.lookup(name) for name in ("a.test", "b.test")] == [["192.0.2.1"]] * 2
    assert silent.asked == ["a.test."]


async def test_a_resolver_that_is_not_there_fails_without_a_wait(serve, sockets, monkeypatch):
    monkeypatch.setattr(forwarding, "_SECONDS_IN_ALL", 1000)
    gone, _ = sockets()
    gone.connect(gone.getsockname())  # It keeps the port, and the kernel refuses everyone else.
    assert await (await serve(gone.getsockname())).lookup("example.test") == "SERVFAIL"


async def test_a_cut_reply_is_fetched_again_over_tcp(serve, resolver):
    def reply(query, is_tcp):
        made = reply_to(query, *(f"192.0.2.{n}" for n in range(200 if is_tcp else 1)))
        made.flags |= 0 if is_tcp else dns.flags.TC
        return [made]

    names = await serve((await resolver(reply)).address)
    assert len((await names.ask("example.test", tcp=True)).answer[0]) == 200


async def test_a_reply_to_another_query_is_not_believed(serve, resolver):
    def reply(query, _):
        wrong = reply_to(query, "192.0.2.66")
        wrong.id ^= 1
        return [wrong, reply_to(query, "192.0.2.1")]

    assert await (await serve((await resolver(reply)).address)).lookup("example.test") == ["192.0.2.1"]


async def test_a_resolver_without_edns_is_asked_plainly(serve, resolver):
    old = await resolver(lambda query, _: [reply_to(query, "192.0.2.1", code=Rcode(query.edns + 1))])
    assert await (await serve(old.address)).lookup("example.test") == ["192.0.2.1"]


@pytest.mark.waits
async def test_a_loop_is_named_and_left(serve, resolver, sockets, caplog, monkeypatch):
    monkeypatch.setattr(forwarding, "_SECONDS_IN_ALL", 1)
    own, outside = sockets(), await resolver(saying("192.0.2.1"))
    names = await serve(own[0].getsockname(), outside.address, on=own)
    assert await names.lookup("example.test") == ["192.0.2.1"]
    assert "sends queries back" in caplog.text
    assert outside.asked == ["example.test."]


async def test_slow_resolvers_hold_up_neither_the_clusters_names_nor_many_sockets(serve, resolver, monkeypatch):
    monkeypatch.setattr(forwarding, "_MOST_AT_ONCE", 2)
    silent = await resolver(lambda *_: [])
    names = await serve(silent.address)
    waiting = [asyncio.create_task(names.lookup(name)) for name in ("a.test", "b.test")]
    await until(lambda: len(silent.asked) == 2)
    assert await names.lookup("c.test") == "SERVFAIL"
    assert await names.lookup("1-2-3-4.default.pod.cluster.local") == ["1.2.3.4"]
    assert [task.cancel() for task in waiting] == [True, True]
    await asyncio.wait(waiting)


def remembered(cache, name, *data, **options):
    question = DnsQuestion(dns.name.from_text(name), RdataType.A)
    cache.put(question, DnsAnswer.of(reply_to(question.as_query(), *data, **options)), NOW)
    return lambda seconds: cache.get(question, NOW + timedelta(seconds=seconds))


def test_the_cache_counts_down_to_the_shortest_limit():
    cache = Cache()
    short, long = remembered(cache, "a", "192.0.2.1", ttl=10), remembered(cache, "b", "192.0.2.1")
    missing, failed = remembered(cache, "c", code=Rcode.NXDOMAIN), remembered(cache, "d", code=Rcode.SERVFAIL)
    assert (short(4).records[0].ttl, long(4).records[0].ttl, missing(4).authority[0].ttl) == (6, 26, 16)
    assert (short(10), long(30), missing(20), failed(0)) == (None,) * 4


def test_a_full_cache_forgets_what_was_used_longest_ago():
    cache = Cache(capacity=2)
    first, second = remembered(cache, "a", "192.0.2.1"), remembered(cache, "b", "192.0.2.1")
    first(0)
    third = remembered(cache, "c", "192.0.2.1")
    assert [bool(each(0)) for each in (first, second, third)] == [True, False, True]


def test_only_others_name_servers_are_usable():
    text = """
        # nameserver 192.0.2.9
        search example.test
        nameserver 10.96.0.10
        nameserver\t192.0.2.1 ; the router
        nameserver fd00:0::1
        nameserver fe80::1%eth0
        nameserver router
        nameserver
        nameserver 192.0.2.1
    """
    assert usable(text, own=["10.96.0.10", "fd00::1"]) == ["192.0.2.1", "fe80::1%eth0"]
