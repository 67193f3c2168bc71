"""Damage to the database and its log is noticed, and `wherry repair` goes on without what it took."""

import asyncio
import io
import json
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests import forking
from tests.durability.contents import MAPS, version
from tests.sampling import examples
from tools.reference.processes import StartError
from tools.robustness import damage
from tools.robustness.servers import until
from wherry.api.types.core import ConfigMap
from wherry.api.types.meta import ObjectMeta
from wherry.store.journals import JournalError, Record, RevisionConflict, StorageKey
from wherry.store.journals.memory import MemoryJournal
from wherry.store.journals.sqlite import database
from wherry.store.store import Store

BOTH_WAYS = r"damaged.*`wherry backup restore FILE`.*`wherry repair`"
OURS = "/api/v1/namespaces/ours"


@pytest.fixture(scope="module")
def _killed(tmp_path_factory):
    damage.killed_server(directory := tmp_path_factory.mktemp("killed") / "data", forking.Popen)
    return directory


@pytest.fixture
def killed(_killed, tmp_path):
    return shutil.copytree(_killed, tmp_path / "killed", ignore=shutil.ignore_patterns("stop"))


def execute(directory, statement, *parameters):
    with closing(sqlite3.connect(directory / "state.db", isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()


@pytest.mark.waits
def test_flipped_bits_and_truncations_give_no_wrong_answer_and_reuse_no_version(killed):
    outcomes = damage.trials(killed, count=examples(40), seed=1)
    assert {"harmless", "refused, and each loss named"} <= outcomes.keys()


def test_a_lost_log_is_refused_and_a_repair_lists_its_writes(killed, start, wherry, monkeypatch):
    last = database.read(killed / "state.db")[0]
    (killed / "state.db-wal").unlink()
    with pytest.raises(StartError, match=BOTH_WAYS):
        start(killed)
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "nothing was changed" in wherry.refused(killed, "repair")

    listed = {line.strip() for line in wherry(killed, "repair", "--yes").splitlines()}

    assert {f"configmaps/default/{name}" for name in ("new-0", "new-9", "old-0", "old-19")} <= listed
    assert "configmaps/default/old-20" not in listed
    assert list(killed.glob("backups/damaged-*/state.db"))
    assert "needs no repair" in wherry(killed, "repair")
    api = start(killed).api
    assert version(api) > last
    assert api("GET", f"{MAPS}/old-29")["data"] == {"text": "x" * 300 * 29}


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE objects SET value = CAST(replace(CAST(value AS TEXT), 'größer', 'grösser') AS BLOB)",
        "UPDATE objects SET name = 'ourz' WHERE collection = 'configmaps' AND name = 'ours'",
        "UPDATE objects SET revision = revision + 1 WHERE collection = 'configmaps' AND name = 'ours'",
        "DELETE FROM objects WHERE collection = 'configmaps' AND name = 'ours'",
        "UPDATE head SET revision = revision + 1",
    ],
    ids=["a value", "a name", "a revision", "a whole row", "the head"],
)
def test_a_change_that_leaves_the_file_valid_is_noticed(stopped, statement):
    execute(stopped, statement)
    with pytest.raises(JournalError, match=BOTH_WAYS):
        database.read(stopped / "state.db")


def test_a_header_that_makes_the_file_read_only_can_be_repaired(stopped):
    expected, content = database.read(stopped / "state.db"), bytearray((stopped / "state.db").read_bytes())
    content[18] ^= 4
    (stopped / "state.db").write_bytes(content)
    assert damage.check(stopped, *expected) == "refused, and nothing lost"


def test_a_database_that_was_put_back_from_a_copy_is_refused(stopped, start):
    earlier = (stopped / "state.db").read_bytes()
    start(stopped).stop(signal.SIGTERM)
    (stopped / "state.db").write_bytes(earlier)
    with pytest.raises(JournalError, match="were acknowledged"):
        database.read(stopped / "state.db")


@pytest.mark.parametrize("torn", [lambda whole: b"", lambda whole: whole[:-9], lambda whole: whole + bytes(4096)])
def test_what_a_power_cut_leaves_of_the_note_of_writes_is_no_damage(killed, torn):
    whole, note = database.read(killed / "state.db"), killed / "state.db-acknowledged"
    note.write_bytes(torn(note.read_bytes()))
    assert database.read(killed / "state.db") == whole


def test_the_loss_of_a_claim_does_not_delete_its_volume(stopped, start, wherry):
    server = start(stopped)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    for name in ("lost", "kept"):
        metadata = {"name": name, "annotations": {"volume.kubernetes.io/selected-node": "node-1"}}
        server.api("POST", f"{OURS}/persistentvolumeclaims", {"metadata": metadata, "spec": spec})

    def policies():
        volumes = server.api("GET", "/api/v1/persistentvolumes")["items"]
        return {each["spec"]["claimRef"]["name"]: each["spec"]["persistentVolumeReclaimPolicy"] for each in volumes}

    until(lambda: len(policies()) == 2)
    server.stop(signal.SIGTERM)
    execute(stopped, "UPDATE objects SET checksum = 0 WHERE name = 'lost'")

    report = wherry(stopped, "repair", "--yes")

    assert "These objects are gone:\n  persistentvolumeclaims/ours/lost\n" in report
    server.start()
    assert policies() == {"lost": "Retain", "kept": "Delete"}


@pytest.mark.waits
def test_a_deleted_secret_leaves_no_copy_in_the_directory(stopped, start):
    api, value = start(stopped).api, "bm90IHRvIGJlIGZvdW5kIGFnYWlu"

    def holders():
        return [path for path in stopped.glob("state.db*") if value.encode() in path.read_bytes()]

    api("POST", f"{OURS}/secrets", {"metadata": {"name": "brief"}, "data": {"key": value}})
    until(holders)
    api("DELETE", f"{OURS}/secrets/brief")
    until(lambda: not holders())


async def test_an_object_that_is_stored_under_another_name_is_refused():
    value = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "n", "name": "b"}})
    store = Store(MemoryJournal(2, [Record(StorageKey("configmaps", "n", "a"), 2, value.encode())]))
    await store.open()
    with pytest.raises(JournalError, match=r"configmaps/n/a cannot be read.*`wherry repair`"):
        store.collection("configmaps", ConfigMap)


async def test_a_write_that_is_refused_as_stale_lets_other_tasks_run():
    store, obj, turns = Store(MemoryJournal()), ConfigMap(metadata=ObjectMeta(name="a")), []
    await store.open()
    await store.put(collection := store.collection("configmaps", ConfigMap), obj, None)
    asyncio.get_running_loop().call_soon(turns.append, "other")
    with pytest.raises(RevisionConflict):
        await store.put(collection, obj, None)
    assert turns == ["other"]
