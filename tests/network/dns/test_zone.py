import dns.flags
import dns.reversename
import pytest

from tests.alone import endpoint, endpoint_slice
from tests.builders import resource

SVC = "default.svc.cluster.local."
HTTP = {"name": "http", "port": 80}


def service(name, **spec):
    return resource("v1", "Service", name, spec=spec)


def alias(name, target):
    return service(name, type="ExternalName", externalName=target)


@pytest.fixture
async def names(api, serve):
    names = await serve()
    await api.apply(
        service("web", ports=[HTTP, {"name": "stats", "port": 81, "protocol": "UDP"}]),
        endpoint_slice("web", endpoint("10.9.0.1"), endpoint("10.9.0.5"), ports=[HTTP]),
        service("db", clusterIP="None", ports=[HTTP]),
        endpoint_slice(
            "db",
            endpoint("10.9.0.1", hostname="db-0"),
            endpoint("10.9.0.2"),
            endpoint("10.9.0.3", ready=False, hostname="db-2"),
            ports=[{"name": "http", "port": 8080}],
        ),
        endpoint_slice("db", endpoint("fd00::1", hostname="db-0"), ports=[], name="db-6", family="IPv6"),
        service("empty", clusterIP="None"),
        service("eager", clusterIP="None", publishNotReadyAddresses=True),
        endpoint_slice("eager", endpoint("10.9.0.4", ready=False), ports=[]),
        alias("outside", "example.test"),
        alias("inside", f"db-0.db.{SVC}"),
        alias("circle", f"circle.{SVC}"),
        alias("number", "192.0.2.1"),
    )
    names.web = (await api.call("GET", "/api/v1/namespaces/default/services/web"))["spec"]["clusterIP"]
    return names


async def test_each_name_has_the_records_of_the_specification(names):
    reverse = dns.reversename.from_address
    expected = {
        (f"web.{SVC}", "A"): [names.web],
        (f"WeB.{SVC.upper()}", "A"): [names.web],
        (f"web.{SVC}", "AAAA"): "NODATA",
        (f"web.{SVC}", "SRV"): [f"0 50 80 web.{SVC}", f"0 50 81 web.{SVC}"],
        (f"_http._tcp.web.{SVC}", "SRV"): [f"0 100 80 web.{SVC}"],
        (f"_http._udp.web.{SVC}", "SRV"): "NXDOMAIN",
        (f"x._http._tcp.web.{SVC}", "SRV"): "NXDOMAIN",
        (f"_udp.web.{SVC}", "SRV"): "NODATA",
        (f"_sctp.web.{SVC}", "SRV"): "NXDOMAIN",
        (f"10-9-0-5.web.{SVC}", "A"): ["10.9.0.5"],
        (f"db.{SVC}", "A"): ["10.9.0.1", "10.9.0.2"],
        (f"db.{SVC}", "AAAA"): ["fd00::1"],
        (f"db-0.db.{SVC}", "A"): ["10.9.0.1"],
        (f"10-9-0-2.db.{SVC}", "A"): ["10.9.0.2"],
        (f"db-2.db.{SVC}", "A"): "NXDOMAIN",
        (f"_http._tcp.db.{SVC}", "SRV"): [f"0 50 8080 10-9-0-2.db.{SVC}", f"0 50 8080 db-0.db.{SVC}"],
        (f"empty.{SVC}", "A"): "NXDOMAIN",
        (f"eager.{SVC}", "A"): ["10.9.0.4"],
        (f"outside.{SVC}", "CNAME"): ["example.test."],
        (f"outside.{SVC}", "A"): ["example.test."],
        (f"inside.{SVC}", "A"): ["10.9.0.1", f"db-0.db.{SVC}"],
        (f"circle.{SVC}", "A"): "SERVFAIL",
        (f"number.{SVC}", "A"): ["192.0.2.1"],
        (f"missing.{SVC}", "A"): "NXDOMAIN",
        (f"web\\.{SVC}", "A"): "NXDOMAIN",
        (SVC, "A"): "NODATA",
        ("nowhere.svc.cluster.local", "A"): "NXDOMAIN",
        ("svc.cluster.local", "A"): "NODATA",
        ("cluster.local", "A"): "NODATA",
        ("dns-version.cluster.local", "TXT"): ['"1.1.0"'],
        ("1-2-3-4.default.pod.cluster.local", "A"): ["1.2.3.4"],
        ("fd00--2.default.pod.cluster.local", "AAAA"): ["fd00::2"],
        ("1-2-3-400.default.pod.cluster.local", "A"): "NXDOMAIN",
        (reverse(names.web), "PTR"): [f"web.{SVC}"],
        (reverse(names.web), "A"): "NODATA",
        (reverse("10.9.0.1"), "PTR"): [f"db-0.db.{SVC}"],
        (reverse("fd00::1"), "PTR"): [f"db-0.db.{SVC}"],
        (reverse("10.9.0.2"), "PTR"): [f"10-9-0-2.db.{SVC}"],
        (reverse("10.9.0.3"), "PTR"): "SERVFAIL",  # Not ours, and there is no resolver.
    }
    assert {question: await names.lookup(*question) for question in expected} == expected


async def test_a_no_says_how_long_it_holds(names):
    reply = await names.ask(f"missing.{SVC}")
    [start] = reply.authority
    assert (start.name.to_text(), start.ttl, start[0].minimum) == ("cluster.local.", 5, 5)
    assert dns.flags.AA | dns.flags.RA in reply.flags


async def test_srv_records_come_with_their_targets_addresses(names):
    reply = await names.ask(f"_http._tcp.db.{SVC}", "SRV")
    assert {group.name.to_text(): group[0].address for group in reply.additional} == {
        f"db-0.db.{SVC}": "10.9.0.1",
        f"10-9-0-2.db.{SVC}": "10.9.0.2",
    }


async def test_answers_follow_the_cluster(api, names):
    await api.apply(endpoint_slice("db", endpoint("10.9.0.7", hostname="db-0")))
    assert await names.lookup(f"db.{SVC}") == ["10.9.0.7"]
    await api.call("DELETE", "/api/v1/namespaces/default/services/db")
    await api.running.tasks.settle()
    assert await names.lookup(f"db-0.db.{SVC}") == "NXDOMAIN"


async def test_a_large_answer_is_cut_to_the_clients_size_and_whole_over_tcp(api, names):
    await api.apply(endpoint_slice("empty", *(endpoint(f"10.8.0.{n}") for n in range(1, 201))))
    replies = [await names.ask(f"empty.{SVC}", **how) for how in ({}, {"payload": 4096}, {"tcp": True})]
    assert [(len(reply.answer[0]), dns.flags.TC in reply.flags) for reply in replies] == [
        (28, True),
        (73, True),
        (200, False),
    ]


async def test_addresses_take_turns_at_being_first(names):
    assert {(await names.ask(f"db.{SVC}")).answer[0][0].address for _ in range(40)} == {"10.9.0.1", "10.9.0.2"}
