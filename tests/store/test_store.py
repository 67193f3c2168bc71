import random

import pytest

from wherry import ApiError
from wherry.api.types.core import ConfigMap
from wherry.api.types.meta import ObjectMeta
from wherry.clock import RealClock
from wherry.store import history
from wherry.store import watcher as watchers
from wherry.store.collection import IndexQuery
from wherry.store.journals.memory import MemoryJournal
from wherry.store.store import Store
from wherry.tasks import Signal, Tasks

RED = IndexQuery("colour", lambda obj: obj.data["colour"], "red")


@pytest.fixture
async def store():
    store = Store(MemoryJournal())
    await store.open()
    return store


def signal():
    return Signal(Tasks(RealClock()))


async def put(store, name, colour="red"):
    maps = store.collection("maps", ConfigMap)
    obj = ConfigMap(metadata=ObjectMeta(name=name, namespace="n"), data={"colour": colour})
    return await store.put(maps, obj, maps.get("n", name))


def colours(entries):
    return [(entry.object.metadata.name, entry.object.data["colour"]) for entry in entries]


@pytest.mark.parametrize("seed", range(5))
async def test_every_past_state_and_every_watch_agrees_with_a_model(store, seed):
    rng, maps = random.Random(seed), store.collection("maps", ConfigMap)
    model, states = {}, {store.revision: []}
    with maps.watch(store.revision, signal(), RED) as watcher:
        for _ in range(150):
            name = rng.choice("abcdef")
            if name in model and rng.random() < 0.3:
                await store.delete(maps, maps.get("n", name))
                del model[name]
            else:
                model[name] = rng.choice(["red", "blue"])
                await put(store, name, model[name])
            states[store.revision] = sorted(model.items())
        transitions = await watcher.take()

    for revision, state in states.items():
        assert colours(maps.entries(at=revision)) == state
        assert colours(maps.entries(RED, at=revision, after="n/b")) == [
            p for p in state if p[1] == "red" and p[0] > "b"
        ]
    replayed = {transition.path: transition.new for transition in transitions}
    assert sorted(pair for pair in colours(filter(None, replayed.values())) if pair[1] == "red") == colours(
        maps.entries(RED)
    )
    assert [t.revision for t in transitions] == sorted({t.revision for t in transitions})


async def test_history_is_bounded_and_says_so(store, monkeypatch):
    monkeypatch.setattr(history, "LONGEST_HISTORY", 3)
    revisions = [(await put(store, name)).revision for name in "abcde"]
    maps = store.collection("maps", ConfigMap)

    assert [change.revision for change in maps.history.since(revisions[1])] == revisions[2:]
    with pytest.raises(ApiError, match="too old resource version"):
        maps.history.since(revisions[0])


async def test_a_watcher_that_falls_behind_ends_without_a_gap(store, monkeypatch):
    monkeypatch.setattr(watchers, "MOST_BUFFERED", 2)
    with store.collection("maps", ConfigMap).watch(store.revision, signal()) as watcher:
        for name in "abc":
            await put(store, name)
        assert [transition.path for transition in await watcher.take()] == ["n/a", "n/b"]
        await put(store, "d")
        assert (await watcher.take(), watcher.has_ended) == ([], True)


async def test_an_object_past_the_limit_is_refused(store):
    with pytest.raises(ApiError, match="the limit is") as refusal:
        await put(store, "a", "x" * 2**21)
    assert refusal.value.code == 413
