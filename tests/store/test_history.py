"""Packing a history changes nothing that a reader can see."""

import random
from datetime import UTC, datetime

import pytest

from wherry import ApiError
from wherry.api.types.core import Secret
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import CustomObject
from wherry.store import history
from wherry.store.entry import Author, Entry, Transition
from wherry.store.history import History


def secret(name, text):
    return Secret(api_version="v1", kind="Secret", metadata=ObjectMeta(name=name), data={"key": text.encode()})


def widget(name, text):
    body = {"spec": {"text": text, "sizes": [1, 1.0, None, {}]}}
    return CustomObject(api_version="example.com/v1", kind="Widget", metadata=ObjectMeta(name=name), body=body)


def changes(rng, make):
    present, revision = {}, 0
    while True:
        name, text, revision = rng.choice("abcd"), "é" * rng.randrange(200), revision + rng.randint(1, 3)
        new = None if name in present and rng.random() < 0.3 else Entry.at(make(name, text), revision)
        change = Transition(name, revision, present.pop(name, None), new, len(text) if new else 0)
        change.author = rng.choice([None, Author("not UTF-8: \udcff", "helm", "", datetime(2030, 1, 1, tzinfo=UTC))])
        present |= {name: new} if new else {}
        yield change


def seen(of, revision):
    try:
        found = of.since(revision)
    except ApiError as error:
        return error.code
    return [
        (each.path, each.revision, each.author, [e and (e.object, e.json, e.revision) for e in (each.old, each.new)])
        for each in found
    ]


@pytest.mark.parametrize(("type", "make"), [(Secret, secret), (CustomObject, widget)])
@pytest.mark.parametrize("seed", range(4))
def test_a_packed_history_tells_and_forgets_what_a_plain_one_does(seed, type, make, monkeypatch):
    limits = {"SHORTEST_HISTORY": 10, "LONGEST_HISTORY": 40, "MOST_HISTORY_BYTES": 3200, "_PACK_BYTES": 2000}
    for name, value in limits.items():
        monkeypatch.setattr(history, name, value)
    rng, present, packing = random.Random(seed), {}, iter(())
    plain, packed = History(type, 0, present.get), History(type, 0, present.get)

    for _, change in zip(range(400), changes(rng, make), strict=False):
        action, past = rng.random(), change.revision - rng.randrange(90)
        present[change.path] = change.new
        for each in (plain, packed):
            each.append(change)
            if action < 0.02:
                each.thin(past)
            elif action < 0.025:
                each.forget_before(change.revision)
        if action > 0.9:
            packing = packed.pack(change.revision - rng.randrange(10))
        next(packing, None)

        assert packed.oldest_revision == plain.oldest_revision
        assert seen(packed, past) == seen(plain, past)
