"""One contract for every journal, and then what only SQLite promises."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wherry.clock import checkpoint
from wherry.store.journals import JournalError, Record, RevisionConflict, StorageKey
from wherry.store.journals.encrypted import EncryptionKey
from wherry.store.journals.etcd.journal import EtcdJournal
from wherry.store.journals.etcd.members import Members
from wherry.store.journals.memory import MemoryJournal
from wherry.store.journals.sqlite.journal import SqliteJournal

A, B = StorageKey("things", "space", "a"), StorageKey("things", "", "b")


@pytest.fixture(params=["memory", "sqlite", pytest.param("etcd", marks=pytest.mark.upstream)])
async def journal(request, tmp_path):
    if request.param == "etcd":
        journal = EtcdJournal(Members([("127.0.0.1", request.getfixturevalue("member").port)]))
    else:
        journal = MemoryJournal() if request.param == "memory" else SqliteJournal(tmp_path / "state.db")
    journal.fed = []
    await journal.open(journal.fed.append)
    yield journal
    await journal.close()


async def reopened(path):
    journal = SqliteJournal(path)
    try:
        return await journal.open(pytest.fail)
    finally:
        await journal.close()


async def test_a_write_is_fed_before_it_is_acknowledged(journal):
    made = await journal.commit(A, 0, b"1")
    assert journal.fed == [Record(A, made, b"1")]

    gone = await journal.commit(A, made, None)
    again = await journal.commit(A, 0, b"2")
    assert made < gone < again
    assert [record.value for record in journal.fed] == [b"1", None, b"2"]


async def test_a_wrong_revision_writes_nothing(journal):
    made = await journal.commit(A, 0, b"1")
    for address, revision in ((A, 0), (A, made + 1), (B, made)):
        with pytest.raises(RevisionConflict):
            await journal.commit(address, revision, b"2")
    assert len(journal.fed) == 1


async def test_of_racing_writers_one_wins_and_the_others_have_seen_it(journal):
    async def race(value):
        try:
            return await journal.commit(A, 0, value)
        except RevisionConflict:
            assert journal.fed
            return None

    outcomes = await asyncio.gather(*(race(bytes([number])) for number in range(20)))
    assert [revision for revision in outcomes if revision] == [record.revision for record in journal.fed]
    assert len(journal.fed) == 1


async def test_the_feed_is_in_order_and_outlasts_a_cancelled_caller(journal):
    writes = [asyncio.create_task(journal.commit(StorageKey("c", "", str(n)), 0, b"x")) for n in range(100)]
    await checkpoint()
    writes[3].cancel()
    await asyncio.wait(writes)
    await journal.barrier()

    revisions = [record.revision for record in journal.fed]
    assert revisions == sorted(set(revisions))
    assert {record.address.name for record in journal.fed} >= {str(n) for n in range(100) if n != 3}


async def test_sqlite_keeps_the_records_and_never_reuses_a_revision(tmp_path):
    journal = SqliteJournal(tmp_path / "state.db")
    await journal.open(lambda _: None)
    kept = await journal.commit(A, 0, b"kept")
    last = await journal.commit(B, await journal.commit(B, 0, b"gone"), None)
    await journal.close()

    assert await reopened(tmp_path / "state.db") == (last, [Record(A, kept, b"kept")])
    assert (tmp_path / "state.db").stat().st_mode & 0o077 == 0


async def test_a_failed_commit_is_never_seen_and_the_next_succeeds(tmp_path):
    journal, fed = SqliteJournal(tmp_path / "state.db"), []
    await journal.open(fed.append)
    with closing(sqlite3.connect(tmp_path / "state.db", isolation_level=None)) as other:
        other.execute("CREATE TRIGGER full BEFORE INSERT ON objects BEGIN SELECT RAISE(FAIL, 'no room'); END")
        with pytest.raises(JournalError, match="no room"):
            await journal.commit(A, 0, b"1")
        assert not fed
        other.execute("DROP TRIGGER full")
    await journal.commit(A, 0, b"2")
    await journal.close()

    assert [record.value for record in fed] == [b"2"]


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("CREATE TABLE theirs (a)", "not a wherry database"),
        ("PRAGMA user_version = 99", "format 99"),
        (None, "not a database"),
    ],
)
async def test_a_file_that_is_not_ours_is_refused_untouched(tmp_path, script, says):
    path = tmp_path / "state.db"
    if script:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    else:
        path.write_text("something else\n" * 100)
    before = path.read_bytes()

    with pytest.raises(JournalError, match=says):
        await reopened(path)
    assert path.read_bytes() == before


def test_a_value_that_an_earlier_wherry_sealed_can_still_be_read():
    key, nonce = EncryptionKey("aesgcm", "test", bytes(32)), bytes(12)
    sealed = key.prefix + nonce + AESGCM(key.secret).encrypt(nonce, b"{}", b"/registry/deployments.apps/n/a")

    assert key.unseal(sealed, StorageKey("deployments.apps", "n", "a")) == b"{}"
