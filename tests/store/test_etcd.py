"""What only the etcd journal promises. It also passes the contract in test_journals.py."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tools.reference.etcd import etcd
from tools.reference.processes import free_ports
from tools.robustness.network import network
from wherry import ApiError
from wherry.api.types.core import ConfigMap
from wherry.api.types.meta import ObjectMeta
from wherry.clock import RealClock
from wherry.store.journals import JournalError, Record, RevisionConflict, StorageKey
from wherry.store.journals.etcd import journal as journals
from wherry.store.journals.etcd import layout, members
from wherry.store.store import Store
from wherry.tasks import Signal, Tasks

A = StorageKey("configmaps", "space", "a")


@pytest.fixture
def relays():
    with network() as relays:
        yield relays


@pytest.fixture
async def connect():
    """Opens a journal on these ports, or with `store=True` a store over one."""
    async with AsyncExitStack() as stack:

        async def connect(*ports, store=False):
            journal = journals.EtcdJournal(members.Members([("127.0.0.1", port) for port in ports]))
            stack.push_async_callback(journal.close)
            if store:
                await (opened := Store(journal)).open()
                return opened
            journal.fed = []
            journal.found = await journal.open(journal.fed.append)
            return journal

        yield connect


@pytest.mark.parametrize(
    ("address", "key"),
    [
        (("pods", "n", "a"), "/registry/pods/n/a"),
        (("deployments.apps", "n", "a"), "/registry/deployments/n/a"),
        (("clusterroles.rbac.authorization.k8s.io", "", "system:a"), "/registry/clusterroles/system:a"),
        (("nodes", "", "a"), "/registry/minions/a"),
        (("services", "n", "a"), "/registry/services/specs/n/a"),
        (("endpoints", "n", "a"), "/registry/services/endpoints/n/a"),
        (("replicationcontrollers", "n", "a"), "/registry/controllers/n/a"),
        (("ingresses.networking.k8s.io", "n", "a"), "/registry/ingress/n/a"),
        (("apiservices.apiregistration.k8s.io", "", "v1."), "/registry/apiregistration.k8s.io/apiservices/v1."),
        (("pods.example.com", "n", "a"), "/registry/example.com/pods/n/a"),
        (("boats.example.com", "", "a"), "/registry/example.com/boats/a"),
        (("nodeports", "", "30000"), "/wherry/objects/nodeports/30000"),
    ],
)
def test_keys_are_those_of_kubernetes(address, key):
    assert layout.key_of(StorageKey(*address)) == key.encode()
    assert layout.address_of(key.encode()) == address


@pytest.mark.parametrize(
    "key", [b"compact_rev_key", b"/registry/masterleases/10.0.0.1", b"/registry/ranges/serviceips", b"/registry/a.b/c"]
)
def test_other_keys_hold_no_object(key):
    assert layout.address_of(key) is None


async def test_a_barrier_shows_another_writer_and_outlasts_keys_that_are_no_objects(member, connect):
    one, other = await connect(member.port), await connect(member.port)
    made = await one.commit(A, 0, b"1")
    member.control("put", "of-another-program", "x")
    await other.barrier()

    assert other.fed[0] == Record(A, made, b"1")
    assert other.fed[-1].revision == made + 1
    with pytest.raises(RevisionConflict):
        await other.commit(A, 0, b"2")


async def test_more_than_a_page_is_loaded(member, connect):
    writer = await connect(member.port)
    await asyncio.gather(*(writer.commit(A._replace(name=str(n)), 0, b"x") for n in range(520)))

    assert (await connect(member.port)).found == (writer.fed[-1].revision, writer.fed)


async def test_without_a_quorum_writes_fail_and_with_one_they_go_on(binaries, tmp_path, connect, monkeypatch):
    with etcd(tmp_path, 3) as three:
        journal = await connect(*free_ports("closed").values(), *(each.port for each in three))
        made = await journal.commit(A, 0, b"1")
        for each in three[:2]:
            each.kill()
        with monkeypatch.context() as patch:
            patch.setattr(members, "PATIENCE", 1)
            with pytest.raises(JournalError, match="no quorum"):
                await journal.barrier()
            with pytest.raises(JournalError, match="etcd at 127"):
                await journal.commit(A._replace(name="doubtful"), 0, b"x")

        three[1].start()
        three[1].wait_until_ready()
        assert await journal.commit(A, made, b"2") > made
        assert [record.value for record in journal.fed if record.address == A] == [b"1", b"2"]


async def test_members_of_different_etcds_are_refused(member, tmp_path, connect):
    with etcd(tmp_path / "other") as (stranger,):
        journal = await connect(member.port, stranger.port)
        member.kill()
        with pytest.raises(JournalError, match="different etcd clusters"):
            await journal.barrier()


async def test_old_revisions_are_compacted(member, connect, monkeypatch):
    monkeypatch.setattr(journals, "COMPACTION_SECONDS", 0.01)
    journal = await connect(member.port)
    first = await journal.commit(A, 0, b"1")
    await journal.commit(A, first, b"2")

    while "compacted" not in member.control("get", "a", "--rev", str(first)).stderr:
        await journal.barrier()
    assert (await connect(member.port)).found[1] == journal.fed[-1:]


async def test_a_server_that_slept_through_a_compaction_catches_up_and_its_watches_get_410(
    member, relays, connect, monkeypatch
):
    async def put(store, name):
        maps = store.collection("configmaps", ConfigMap)
        return await store.put(maps, ConfigMap(metadata=ObjectMeta(name=name, namespace="n")), None)

    monkeypatch.setattr(members, "PATIENCE", 1)
    near, far = await connect(member.port, store=True), await connect(relays.relay(member.port, 0, 1), store=True)
    doomed, _ = await put(far, "doomed"), await put(far, "kept")
    maps, since = far.collection("configmaps", ConfigMap), far.revision
    with maps.watch(since, Signal(Tasks(RealClock()))) as watcher:
        with relays.cut_off(1):
            await near.delete(near.collection("configmaps", ConfigMap), doomed)
            await put(near, "new")
            member.control("compact", str(near.revision))
            with pytest.raises(JournalError):
                await far.barrier()
        await far.barrier()

        assert (await watcher.take(), watcher.has_ended) == ([], True)
    assert [entry.object.metadata.name for entry in maps.entries()] == ["kept", "new"]
    assert far.revision == near.revision
    with pytest.raises(ApiError, match="too old"):
        maps.history.since(since)
