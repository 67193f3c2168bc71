import asyncio
import random

import pytest

from tests.api.test_codecs import filled
from wherry import ApiError
from wherry.api.codecs import json
from wherry.api.schema import schema_of
from wherry.api.types.core import ConfigMap, Node, Pod
from wherry.api.types.rbac import ClusterRole
from wherry.store import collection as collections
from wherry.store import store as stores
from wherry.store import templates, undecoded
from wherry.store.collection import IndexQuery, in_namespace
from wherry.store.journals import JournalError, Record, StorageKey
from wherry.store.journals.memory import MemoryJournal
from wherry.store.journals.sqlite import database
from wherry.store.journals.sqlite.journal import SqliteJournal
from wherry.store.templates import TemplateDecoder

TEXTS = ["", "a", 'b","name":"c', "}]},", "\\", "ë"]


def changed(value, rng):
    """The value with one part changed, left out, repeated, or of a wrong type."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.03:
        return rng.choice(TEXTS) if isinstance(value, str) else rng.choice([None, 0, 12, True, [], {}])
    copy = value.copy()
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    if (dice := rng.random()) < 0.05:
        del copy[key]
    elif dice < 0.1 and isinstance(value, list):
        copy.append(value[key])
    else:
        copy[key] = changed(value[key], rng)
    return copy


def outcome(decode, *arguments):
    try:
        return json.encode(decode(*arguments))
    except ApiError as error:
        return error.message


@pytest.mark.parametrize("cls", [Node, ClusterRole])
def test_a_template_gives_what_a_plain_decoding_does(cls, monkeypatch):
    monkeypatch.setattr(templates, "_LONGEST_PAUSE", 0)
    rng, decoder, first = random.Random(1), TemplateDecoder(cls), filled(schema_of(cls))
    for _ in range(300):
        text = json.encode(changed(first, rng))
        text = rng.choice([*[text] * 9, text[:-1], text + b"}", text.replace(b'":', b'": ', 3)])
        assert outcome(decoder.decode, text) == outcome(json.decode, text, cls)


def test_replicas_share_what_is_equal_even_inside_what_differs():
    def replica(name):
        container = {"name": "app", "args": ["x"], "volumeMounts": [{"name": name, "mountPath": "/"}]}
        return json.encode({"metadata": {"name": name}, "spec": {"containers": [container]}})

    decoder = TemplateDecoder(Pod)
    containers = [decoder.decode(replica(name)).spec.containers[0] for name in ("a", "bb", "c")]
    assert [each.volume_mounts[0].name for each in containers] == ["a", "bb", "c"]
    assert containers[0].args is containers[2].args


@pytest.fixture(params=["memory", "sqlite"])
async def late(request, monkeypatch, tmp_path):
    """A store that opens nine ConfigMaps undecoded, of which the last cannot be read."""
    monkeypatch.setattr(stores, "MOST_DECODED_AT_ONCE", 5)
    monkeypatch.setattr(collections, "_BYTES_A_TURN", 1)
    monkeypatch.setattr(undecoded, "_BLOCK_BYTES", 100)
    records = []
    for number in range(1, 10):
        metadata = {"namespace": f"n{number // 5}", "name": f"m{number}"}
        value = json.encode({"metadata": metadata, "data": {"is": "x"} if number < 9 else 9})
        records.append(Record(StorageKey("maps", *metadata.values()), number, value))
    database.create(tmp_path / "state.db", 9, records)
    journal = MemoryJournal(9, records) if request.param == "memory" else SqliteJournal(tmp_path / "state.db")
    store = stores.Store(journal, decodes_late=True)
    await store.open()
    yield store, store.collection("maps", ConfigMap)
    await store.close()


async def test_a_large_collection_is_read_and_written_before_it_is_decoded_and_a_fault_still_shows(late):
    store, maps = late
    assert [entry.object.metadata.resource_version for entry in maps.entries(in_namespace("n0"))] == list("1234")
    await store.delete(maps, maps.get("n1", "m5"))
    assert len(maps.entries(in_namespace("n1"))) == 4

    await store.decode_all(but="maps")
    for _ in range(2):
        with pytest.raises(JournalError, match=r"maps/n1/m9 cannot be read.*`wherry repair`"):
            await store.decode_all()


async def test_others_run_while_the_objects_for_an_index_are_decoded(late):
    _, maps = late
    turns = []
    asyncio.get_running_loop().call_soon(turns.append, "other")
    with pytest.raises(JournalError):
        await maps.prepare_index(IndexQuery("is", lambda obj: obj.data["is"], "x"))
    assert turns == ["other"]
