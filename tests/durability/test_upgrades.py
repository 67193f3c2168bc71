"""What the last release stored opens whole, and the upgrade can be rolled back."""

import gzip
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.durability.contents import MAPS, essence, everything, version
from tools.reference.processes import StartError
from wherry.datadir.directory import DataDirectory
from wherry.store.journals.sqlite import acknowledged, database


@pytest.fixture
def old(tmp_path):
    """Never write it anew: it stands for users' directories. It has no keys, so the start makes them."""
    data = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "data")
    (data / "state.db").write_bytes(gzip.decompress((data / "state.db.gz").read_bytes()))
    (data / "state.db.gz").unlink()
    return data


def test_a_directory_of_format_1_opens_with_every_object(old, start):
    with closing(sqlite3.connect(old / "state.db")) as connection:
        query = "SELECT collection, namespace, name, value FROM objects WHERE collection != 'nodeports'"
        stored = {tuple(row[:3]): json.loads(row[3]) for row in connection.execute(query)}

    served = everything(start(old).api)

    assert len(stored) > 300
    assert {key: served[key]["metadata"]["uid"] for key in stored} == {
        k: v["metadata"]["uid"] for k, v in stored.items()
    }
    for key in (key for key in stored if key[2] == "ours"):
        assert essence(stored[key] | served[key]) == essence(stored[key])
    assert DataDirectory(old).format() == 2


def test_an_upgrade_that_was_killed_is_finished_by_the_next_start(old, start):
    revision, records = database.read(old / "state.db")
    directory = DataDirectory(old)
    directory.remember(directory.settings())
    acknowledged.create(old / "state.db", revision)  # The last step before the new file takes the old one's place.

    start(old).stop(signal.SIGTERM)

    ours = [record for record in records if record.address.collection == "secrets"]
    assert set(ours) <= set(database.read(old / "state.db")[1])
    assert ours


@pytest.mark.parametrize(
    "change", ["name = 'ourz'", """value = CAST(replace(CAST(value AS TEXT), '"größer"', '["text"]') AS BLOB)"""]
)
def test_damage_from_before_the_checksums_is_refused_and_can_be_repaired(old, start, wherry, change):
    with closing(sqlite3.connect(old / "state.db", isolation_level=None)) as connection:
        connection.execute(f"UPDATE objects SET {change} WHERE collection = 'configmaps' AND name = 'ours'")
    with pytest.raises(StartError, match="`wherry repair`"):
        start(old)
    assert "configmaps/ours/our" in wherry(old, "repair", "--yes")
    assert start(old).api("GET", "/api/v1/namespaces/ours/secrets/ours")


def test_the_last_release_is_upgraded_from_and_rolled_back_to(last_release, start, wherry, tmp_path):
    within = ["env", "--unset=PYTHONDONTWRITEBYTECODE", f"PYTHONPATH={last_release}"]

    def older(*words):
        command = [*within, sys.executable, "-m", "wherry", *words, "--data-dir", data]
        return subprocess.run(command, capture_output=True, text=True)

    server = start(data := tmp_path / "data", within=within)
    before = server.api("POST", MAPS, {"metadata": {"name": "before"}})
    assert older("backup", "create", tmp_path / "old.zip").returncode == 0
    logged = server.api("POST", MAPS, {"metadata": {"name": "only-in-the-log"}})
    server.stop()

    server = start(data)
    assert [server.api("GET", f"{MAPS}/{name}") for name in ("before", "only-in-the-log")] == [before, logged]
    last = version(server.api)
    server.stop(signal.SIGTERM)
    wherry(data, "backup", "create", tmp_path / "new.zip")
    assert "has format 2, and this wherry reads up to 1" in older("up").stderr
    assert "has format 2" in older("backup", "restore", tmp_path / "new.zip", "--yes").stderr

    assert older("backup", "restore", data / "backups" / "format-1.zip", "--yes").returncode == 0
    server = start(data, within=within)
    assert server.api("GET", f"{MAPS}/only-in-the-log") == logged
    assert version(server.api) > last
    server.stop()

    wherry(tmp_path / "blank", "backup", "restore", tmp_path / "old.zip")
    assert start(tmp_path / "blank").api("GET", f"{MAPS}/before") == before
