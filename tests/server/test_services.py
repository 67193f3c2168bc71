"""No cluster IP or node port is given twice or lost: in a race, after a crash, or between two servers."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import pytest

from wherry.api.errors import ApiError
from wherry.api.ids import IdGenerator
from wherry.api.level import ApiLevel
from wherry.api.types.core import Service, ServicePort, ServiceSpec
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.networking import IPAddress, ServiceCIDR, ServiceCIDRSpec
from wherry.clock import VirtualClock
from wherry.server.assembly import assemble
from wherry.server.config.settings import ServerSettings
from wherry.server.local import LocalClient
from wherry.server.resources.allocators import GRACE_SECONDS
from wherry.store.journals import JournalError, Record, RevisionConflict
from wherry.store.store import Store
from wherry.tasks import Tasks

# Five addresses beside that of the `kubernetes` Service, and five ports.
SMALL = {"service_cidr": "10.0.0.0/29", "node_ports": (30000, 30004)}
IPS = {f"10.0.0.{host}" for host in range(2, 7)}
PORTS = set(range(30000, 30005))


class SharedJournal:
    """One server's view of a log that several write to. It lags until it writes or asks for a barrier."""

    waits = True

    def __init__(self, log):
        self.log = log
        self.dies_at = None  # The collection whose next write ends this server.
        self.is_dead = False

    async def open(self, feed, takes=None):
        self.feed, self.seen = feed, len(self.log)
        return len(self.log) + 1, [record for record in self.latest().values() if record.value]

    def latest(self):
        return {record.address: record for record in self.log}

    def catch_up(self):
        while self.seen < len(self.log):
            self.seen += 1
            self.feed(self.log[self.seen - 1])

    async def commit(self, address, expected_revision, value):
        await asyncio.sleep(0)
        self.is_dead |= address.collection == self.dies_at
        if self.is_dead:
            raise JournalError("the server has crashed")
        self.catch_up()
        present = self.latest().get(address)
        if expected_revision != (present.revision if present and present.value else 0):
            raise RevisionConflict
        self.log.append(Record(address, len(self.log) + 2, value))
        self.catch_up()
        return self.log[-1].revision

    async def barrier(self):
        self.catch_up()

    flush = barrier

    async def close(self):
        pass


class Machines:
    def __init__(self, stack):
        self.stack, self.log = stack, []
        self.clock = VirtualClock(datetime(2030, 1, 1, tzinfo=UTC))
        self.tasks = Tasks(self.clock)
        stack.push_async_callback(self.tasks.stop)

    async def start(self, **settings):
        """Every server has the same seed, so they all try the same values first."""
        self.journal, self.scope = SharedJournal(self.log), self.tasks.scope()
        store = Store(self.journal)
        await store.open()
        return LocalClient(
            await assemble(ServerSettings(**SMALL | settings), ApiLevel.of(), store, self.scope, IdGenerator(1))
        )

    async def wait(self, seconds):
        until = self.clock.now() + timedelta(seconds=seconds)
        await self.tasks.settle()
        while self.clock.step(until):
            await self.tasks.settle()


@pytest.fixture
async def machines():
    async with AsyncExitStack() as stack:
        yield Machines(stack)


def service(name, node_port=0, **spec):
    ports = (ServicePort(port=80, node_port=node_port),)
    return Service(metadata=ObjectMeta(name=name), spec=ServiceSpec(**{"type": "NodePort", "ports": ports} | spec))


async def race(*attempts):
    outcomes = await asyncio.gather(*attempts, return_exceptions=True)
    assert all(isinstance(outcome, Service | ApiError) for outcome in outcomes), outcomes
    return [outcome for outcome in outcomes if isinstance(outcome, Service)]


def assert_all_given_once(services):
    assert sorted(one.spec.cluster_ip for one in services) == sorted(IPS)
    assert sorted(one.spec.ports[0].node_port for one in services) == sorted(PORTS)


async def fill(client):
    return [await client.create(service(f"filler-{index}")) for index in range(5)]


async def claimed(client):
    return {address.metadata.name for address in (await client.list(IPAddress)).items} - {"10.0.0.1"}


async def test_a_new_cluster_has_its_range_and_the_kubernetes_service(machines):
    client = await machines.start()

    assert (await client.get(ServiceCIDR, "kubernetes")).spec.cidrs == ("10.0.0.0/29",)
    assert (await client.get(Service, "kubernetes", "default")).spec.cluster_ip == "10.0.0.1"
    assert (await client.get(IPAddress, "10.0.0.1")).spec.parent_ref.name == "kubernetes"


@pytest.mark.parametrize("servers", [1, 2])
async def test_racing_creates_share_out_the_ranges(machines, servers):
    clients = [await machines.start() for _ in range(servers)]

    assert_all_given_once(await race(*(clients[i % servers].create(service(f"s{i}")) for i in range(12))))


@pytest.mark.parametrize("wish", [{"cluster_ip": "10.0.0.4"}, {"node_port": 30002}])
async def test_two_servers_grant_one_wish_once(machines, wish):
    clients = [await machines.start(), await machines.start()]

    [winner] = await race(*(client.create(service(f"s{i}", **wish)) for i, client in enumerate(clients * 2)))

    assert await claimed(clients[0]) == {winner.spec.cluster_ip}


async def test_a_full_range_says_so_until_a_service_goes(machines):
    client = await machines.start()
    first, *_ = await fill(client)

    with pytest.raises(ApiError, match="serviceIP: range is full"):
        await client.create(service("late"))
    await client.delete(first)

    assert (await client.create(service("late"))).spec == first.spec


async def test_a_new_service_cidr_adds_addresses(machines):
    client = await machines.start()
    await fill(client)
    await client.create(ServiceCIDR(metadata=ObjectMeta(name="more"), spec=ServiceCIDRSpec(cidrs=("10.1.0.0/30",))))

    with pytest.raises(ApiError, match="nodePort: range is full"):
        await client.create(service("late"))

    assert await claimed(client) == IPS
    assert (await client.create(service("late", type="ClusterIP"))).spec.cluster_ip in ("10.1.0.1", "10.1.0.2")


async def test_a_refused_write_and_a_change_of_type_give_back_what_they_took(machines):
    client = await machines.start()
    made = await client.create(service("web"))

    for refused in (service("web"), service("bad", session_affinity="Sticky")):
        with pytest.raises(ApiError):
            await client.create(refused)
    await client.update(made.replace(spec=made.spec.replace(type="ExternalName", external_name="example.com")))

    assert_all_given_once(await fill(client))


async def test_what_a_crash_leaked_is_freed_but_not_while_its_write_may_be_under_way(machines):
    client = await machines.start()
    kept = await client.create(service("kept"))
    machines.journal.dies_at = "services"
    with pytest.raises(ApiError, match="could not be stored"):
        await client.create(service("lost"))
    await machines.scope.stop()

    client = await machines.start()
    assert len(await claimed(client)) == 2
    await machines.wait(GRACE_SECONDS)

    assert await claimed(client) == {kept.spec.cluster_ip}
    assert_all_given_once([kept, *await race(*(client.create(service(f"s{i}")) for i in range(5)))])


async def test_a_crash_during_a_deletion_is_repaired_at_the_next_start(machines):
    client = await machines.start()
    made = await client.create(service("web"))
    machines.journal.dies_at = "ipaddresses.networking.k8s.io"
    await client.delete(made)
    await machines.scope.stop()
    await machines.wait(GRACE_SECONDS)

    assert_all_given_once(await fill(await machines.start()))


async def test_an_ip_address_that_was_deleted_by_hand_comes_back(machines):
    client = await machines.start()
    ip = (await client.create(service("web"))).spec.cluster_ip

    await client.delete(await client.get(IPAddress, ip))
    with pytest.raises(ApiError, match="already allocated"):
        await client.create(service("other", cluster_ip=ip))
    await machines.wait(0)

    assert (await client.get(IPAddress, ip)).spec.parent_ref.name == "web"


async def test_a_service_gains_and_loses_its_second_family(machines):
    client = await machines.start(service_cidr="10.0.0.0/29,fd00::/64")
    single = await client.create(service("web"))

    dual = await client.update(single.replace(spec=single.spec.replace(ip_family_policy="RequireDualStack")))
    assert dual.spec.ip_families == ("IPv4", "IPv6")
    assert dual.spec.cluster_ips[1].startswith("fd00::")
    assert await claimed(client) == {single.spec.cluster_ip, dual.spec.cluster_ips[1]}

    assert (
        await client.update(dual.replace(spec=dual.spec.replace(ip_family_policy="SingleStack")))
    ).spec == single.spec
    assert await claimed(client) == {single.spec.cluster_ip}


@pytest.mark.parametrize("setting", ["", "10.0.0.0", "10.0.0.0/31", "10.0.0.0/24,10.1.0.0/24"])
async def test_a_bad_range_is_named(machines, setting):
    with pytest.raises(ValueError, match="service-cidr"):
        await machines.start(service_cidr=setting)
