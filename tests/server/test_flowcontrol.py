"""A client that floods is made to wait, or turned away, and others are not."""

import asyncio
from collections import Counter

import pytest

from tests.securing import MAPS, cluster_with, grant, manifest, status
from wherry.api.requests import User
from wherry.api.types.flowcontrol import QueuingConfiguration
from wherry.server.chains.admission import AdmissionPlugin
from wherry.server.flowcontrol.priority_level import PriorityLevel, Rejected

FLOW = "flowcontrol.apiserver.k8s.io/v1"


class Holder(AdmissionPlugin):
    """Keeps each new ConfigMap in admission until it is told to let go."""

    name, resources = "Holder", ("configmaps",)

    def __init__(self):
        self.released = asyncio.Event()

    async def validate(self, attempt):
        await self.released.wait()


def narrow_lane(response):
    everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}
    rule = {"subjects": [{"kind": "Group", "group": {"name": "batch"}}], "resourceRules": [everything]}
    schema = {"priorityLevelConfiguration": {"name": "narrow"}, "distinguisherMethod": {"type": "ByUser"}}
    level = {"type": "Limited", "limited": {"nominalConcurrencyShares": 1, "limitResponse": response}}
    return (
        manifest(FLOW, "FlowSchema", "batch", spec={**schema, "matchingPrecedence": 500, "rules": [rule]}),
        manifest(FLOW, "PriorityLevelConfiguration", "narrow", spec=level),
    )


@pytest.mark.parametrize(
    ("response", "served"),
    [({"type": "Reject"}, 2), ({"type": "Queue", "queuing": {"queues": 8, "handSize": 2, "queueLengthLimit": 3}}, 8)],
)
async def test_a_flood_gets_429_while_others_are_served(response, served):
    async with cluster_with() as api:
        schema, level = narrow_lane(response)
        await api.apply(schema)
        assert (await api.call("GET", f"/apis/{FLOW}/flowschemas/batch"))["status"]["conditions"][0]["status"] == "True"
        await api.apply(level, *grant("flood", ["create"], ["configmaps"]), *grant("calm", ["list"], ["configmaps"]))
        api.running.server.admission.plugins.append(holder := Holder())
        async with (
            api.session(User("flood", ("batch",))) as flood,
            api.session(User("calm")) as calm,
            api.session() as nobody,
        ):

            async def create(number):
                async with flood.post(MAPS, json=manifest("v1", "ConfigMap", f"map-{number}")) as answer:
                    return answer.status, answer.headers.get("Retry-After")

            answers = asyncio.as_completed([create(number) for number in range(20)])
            refused = [await next(answers) for _ in range(20 - served)]
            assert set(refused) == {(429, "1")}
            assert (await status(calm, "GET", MAPS), await status(nobody, "GET", "/readyz")) == (200, 200)
            holder.released.set()
            assert [await each for each in answers] == [(201, None)] * served
        async with api.http.get("/metrics") as metrics:
            assert 'current_executing_seats{priority_level="narrow"} 0' in await metrics.text()


async def test_even_requests_that_never_wait_are_counted():
    async with cluster_with() as api:
        await api.apply(*narrow_lane({"type": "Reject"}), *grant("flood", ["list"], ["configmaps"]))
        async with api.session(User("flood", ("batch",))) as flood:
            codes = Counter(await asyncio.gather(*(status(flood, "GET", MAPS) for _ in range(300))))
    assert codes.keys() == {200, 429}


async def test_a_request_ends_at_its_own_time_out():
    async with cluster_with() as api:
        api.running.server.admission.plugins.append(holder := Holder())
        assert await status(api.http, "POST", f"{MAPS}?timeout=50ms", manifest("v1", "ConfigMap", "slow")) == 504
        assert await status(api.http, "GET", f"{MAPS}?timeout=soon") == 400
        holder.released.set()


async def test_an_answer_names_its_schema_and_level():
    async with cluster_with() as api, api.session(User("someone")) as session, session.get("/version") as answer:
        schema = await api.call("GET", f"/apis/{FLOW}/flowschemas/global-default")
        assert answer.headers["X-Kubernetes-PF-FlowSchema-UID"] == schema["metadata"]["uid"]


async def test_flows_take_turns_and_one_that_gives_up_frees_its_place():
    level, order = PriorityLevel(), []
    level.configure(1, QueuingConfiguration(queues=64, hand_size=1, queue_length_limit=3))

    async def ask(flow):
        await level.enter(flow, 1)
        order.append(flow)
        level.leave(1)

    await level.enter("first", 1)
    waiting = [asyncio.create_task(ask(flow)) for flow in ("flood", "flood", "flood", "calm")]
    with pytest.raises(Rejected, match="queue-full"):
        await asyncio.create_task(ask("flood"))
    waiting.pop(1).cancel()
    level.leave(1)
    await asyncio.gather(*waiting)

    assert (order, level.taken, level.waiting) == (["flood", "calm", "flood"], 0, 0)
