"""What every form of `Client` does alike."""

import asyncio
from contextlib import aclosing

import pytest

from wherry import ApiError
from wherry.api.requests import Patch, PatchType
from wherry.api.types.authentication import TokenRequest
from wherry.api.types.core import ConfigMap, Namespace, Secret, ServiceAccount
from wherry.api.types.meta import ObjectMeta
from wherry.client.informer import Informer
from wherry.client.remote import RemoteClient
from wherry.clock import RealClock
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Signal, Tasks

ON_UPSTREAM = pytest.param("on upstream", marks=[pytest.mark.upstream, pytest.mark.xdist_group("reference")])


@pytest.fixture
async def tasks():
    tasks = Tasks(RealClock())
    yield tasks
    await tasks.stop()


@pytest.fixture(params=["in process", "over HTTPS", ON_UPSTREAM])
def form(request):
    return Kubeconfig.read(request.getfixturevalue("reference")) if request.param == "on upstream" else request.param


@pytest.fixture
async def client(form, api, tasks):
    if form == "in process":
        yield api.running.client
        return
    remote = RemoteClient.of(api.config if form == "over HTTPS" else form, tasks)
    yield remote
    await tasks.stop()
    await remote.close()


@pytest.fixture
async def space(client):
    return (await client.create(Namespace(metadata=ObjectMeta(generate_name="contract-")))).metadata.name


def secret(space, name, **labels):
    return Secret(metadata=ObjectMeta(name=name, namespace=space, labels=labels), data={"a": b"1", "b": b"2"})


async def refusal(call):
    with pytest.raises(ApiError) as raised:
        await call
    return raised.value.code, raised.value.reason


async def test_create_get_and_list(client, space):
    made = await client.create(secret(space, "a", tier="web"))
    await client.create(secret(space, "b"))

    assert (made.kind, made.api_version, made.type) == ("Secret", "v1", "Opaque")
    assert await client.get(Secret, "a", space) == made
    assert (await client.list(Secret, space, labels="tier=web")).items == (made,)
    assert await client.find(Secret, "c", space) is None
    assert await refusal(client.create(secret(space, "a"))) == (409, "AlreadyExists")
    assert await refusal(client.create(secret(space, "Not valid"))) == (422, "Invalid")


async def test_a_change_says_only_what_differs_and_can_insist_on_the_version(client, space):
    made = await client.create(secret(space, "a"))
    await client.patch(made, Patch(PatchType.MERGE, {"metadata": {"labels": {"by": "another"}}}))
    wanted = made.replace(data={"a": b"3"})

    assert await refusal(client.patch_from(made, wanted)) == (409, "Conflict")
    changed = await client.patch_from(made, wanted, if_unchanged=False)
    assert (changed.data, changed.metadata.labels) == ({"a": b"3"}, {"by": "another"})


async def test_delete_spares_a_later_object_of_the_same_name(client, space):
    first = await client.create(secret(space, "a"))
    await client.delete(first)
    await client.delete(first)
    second = await client.create(secret(space, "a"))
    await client.delete(first)

    assert await client.find(Secret, "a", space) == second


async def test_a_watch_resumes_where_a_list_ended(client, space):
    since = (await client.list(Secret, space)).resource_version
    made = await client.create(secret(space, "a"))
    await client.patch_from(made, made.with_metadata(labels={"a": "b"}))
    await client.delete(made)

    async with aclosing(client.watch(Secret, space, since=since)) as changes:
        assert [(await anext(changes)).type for _ in range(3)] == ["ADDED", "MODIFIED", "DELETED"]


async def test_an_informer_keeps_a_copy_and_its_indexes(client, space, tasks):
    await client.create(secret(space, "a", tier="web"))
    informer, changed = Informer(client, tasks, Secret, namespace=space), Signal(tasks)
    tiers = informer.index(lambda obj: obj.metadata.labels.values())
    informer.on_change(lambda *_: changed.set())
    await informer.synced()
    moved = informer.get("a", space)
    await client.patch_from(moved, moved.with_metadata(labels={"tier": "db"}))

    await asyncio.wait_for(changed.until(lambda: tiers["db"]), 30)
    assert "web" not in tiers


async def test_subresources_and_discovery(client, space):
    account = await client.create(ServiceAccount(metadata=ObjectMeta(name="robot", namespace=space)))
    assert (await client.post(account, "token", TokenRequest())).status.token.count(".") == 2

    served = {each.resource.name: each for each in await client.discover()}
    assert (served["configmaps"].resource.type, served["configmaps"].short_names) == (ConfigMap, ("cm",))
    assert served["horizontalpodautoscalers.autoscaling"].resource.version == "v2"


async def test_a_client_that_is_closed_at_any_moment_of_a_watch_only_fails_it(api, tasks):
    async def follow(remote):
        await remote.list(Secret, "default")
        async for _ in remote.watch(Secret, "default", since="0"):
            pass

    for turns in range(80):
        remote = RemoteClient.of(api.config, tasks)
        following = asyncio.create_task(follow(remote))
        for _ in range(turns):
            await asyncio.sleep(0)
        await remote.close()
        assert (await asyncio.wait_for(refusal(following), 30))[0] == 503
