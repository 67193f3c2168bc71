"""Backups, restores, and the formats of a data directory."""

import asyncio
import gzip
import io
import json
import random
import shutil
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from tests.durability.contents import MAPS, essence, everything, version, watch_from
from tools.robustness.servers import until
from wherry.clock import VirtualClock
from wherry.cluster import directory as directories
from wherry.cluster.data import archive, backups, belongings, restoring, upgrading
from wherry.cluster.directory import DataDirectory
from wherry.cluster.errors import SetupError
from wherry.cluster.settings import Backups, Settings
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig
from wherry.store.journals import sqlitefile
from wherry.tasks import Tasks

SECRET = "/api/v1/namespaces/ours/secrets/ours"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_backup_of_a_running_cluster_comes_back_in_a_blank_directory(stopped, start, wherry, tmp_path):
    keys = [{"aesgcm": {"keys": [{"name": "test", "secret": "A" * 43 + "="}]}}]
    config = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    (encryption := tmp_path / "keys.yaml").write_text(
        json.dumps(config | {"resources": [{"resources": ["secrets"], "providers": keys}]})
    )
    settings = {"server": {"encryption-config": str(encryption)}, "backups": {"keep": 1}}
    (tmp_path / "config.yaml").write_text(json.dumps(settings))
    old = start(stopped, "--config", tmp_path / "config.yaml")
    secret, node = old.api("GET", SECRET), old.api("GET", "/api/v1/nodes/node-1")
    backup = tmp_path / "backup.zip"
    assert "Volumes are not in it" in wherry(stopped, "backup", "create", backup)
    assert "is running" in wherry.refused(stopped, "backup", "restore", backup, "--yes")
    old.api("POST", MAPS, {"metadata": {"name": "too-late"}})
    last, _ = version(old.api), until(lambda: list(stopped.glob("backups/scheduled-*.zip")))
    old.stop()
    encryption.unlink()

    wherry(tmp_path / "blank", "backup", "restore", backup)
    start(tmp_path / "blank", "--port", old.api.port)

    api = old.api  # The old credentials still hold.
    assert api("GET", SECRET) == secret
    assert api.attempt("GET", f"{MAPS}/too-late")[0] == 404
    assert int(api("POST", MAPS, {"metadata": {"name": "new"}})["metadata"]["resourceVersion"]) > last
    assert watch_from(api, last)["object"]["code"] == 410
    assert api("GET", "/api/v1/nodes/node-1")["metadata"]["uid"] == node["metadata"]["uid"]
    lease = api("GET", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/node-1")
    assert int(lease["metadata"]["resourceVersion"]) > last
    assert backup.stat().st_mode & 0o077 == 0


def test_a_restore_asks_first_keeps_what_it_replaces_and_never_repeats_a_revision(
    stopped, wherry, tmp_path, monkeypatch
):
    wherry(stopped, "backup", "create", backup := tmp_path / "backup.zip")
    database = (stopped / "state.db").read_bytes()
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "nothing was replaced" in wherry.refused(stopped, "backup", "restore", backup)

    revisions = []
    for directory in (stopped, tmp_path / "blank"):
        wherry(directory, "backup", "restore", backup, "--yes")
        revisions.append(sqlitefile.read(directory / "state.db")[0])

    assert revisions[1] > revisions[0]
    assert [path.read_bytes() for path in stopped.glob("backups/replaced-*/state.db")] == [database]


def test_a_damaged_backup_is_refused_before_anything_is_replaced(stopped, wherry, tmp_path):
    wherry(stopped, "backup", "create", backup := tmp_path / "backup.zip")
    whole, good, before, chance = backup.read_bytes(), archive.read(backup, 1), files_in(stopped), random.Random(1)

    middle = len(whole) // 2
    for content in (b"", b"text", whole[:middle], whole[:middle] + bytes(9) + whole[middle + 9 :]):
        backup.write_bytes(content)
        assert "is damaged" in wherry.refused(stopped, "backup", "restore", backup, "--yes")
    assert files_in(stopped) == before

    for at in (*chance.sample(range(len(whole)), 30), *range(len(whole) - 260, len(whole), 2)):
        backup.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :])
        with suppress(SetupError):  # Some bytes, such as the times of the parts, bear on nothing.
            assert archive.read(backup, 1) == good


def test_an_interrupted_restore_says_so_and_can_be_run_again(stopped, wherry, tmp_path, monkeypatch):
    wherry(stopped, "backup", "create", backup := tmp_path / "backup.zip")
    records = sqlitefile.read(stopped / "state.db")[1]
    with monkeypatch.context() as patch:
        patch.setattr(restoring.sqlitefile, "create", lambda *_: Path("/nowhere/state.db").touch())
        wherry.refused(stopped, "backup", "restore", backup, "--yes")

    assert f"did not end. Run `wherry backup restore {backup}`" in wherry.refused(stopped, "up")
    wherry(stopped, "backup", "restore", backup, "--yes")
    assert sqlitefile.read(stopped / "state.db")[1] == records


def test_what_cannot_be_saved_or_restored_is_named(stopped, wherry, tmp_path):
    assert "there is no cluster" in wherry.refused(tmp_path / "none", "backup", "create", tmp_path / "b")
    assert "No such file" in wherry.refused(stopped, "backup", "create", tmp_path / "none" / "b")
    assert "among the cluster's own files" in wherry.refused(stopped, "backup", "create", stopped / "state.db")
    assert "not a plain file" in wherry.refused(stopped, "backup", "create", tmp_path)
    assert "cannot read the backup" in wherry.refused(stopped, "backup", "restore", tmp_path / "b")
    wherry(stopped, "backup", "create", tmp_path / "b")
    assert "files that wherry did not make" in wherry.refused(tmp_path, "backup", "restore", tmp_path / "b", "--yes")


async def test_a_schedule_keeps_the_newest_and_a_restart_does_not_shift_it(stopped):
    directory, clock = DataDirectory(stopped), VirtualClock(datetime(2025, 1, 1, tzinfo=UTC))
    directory.backups.mkdir()
    (directory.backups / "mine.zip").touch()
    for hours in (7, 2, 4):
        tasks, end = Tasks(clock), clock.now() + timedelta(hours=hours)
        tasks.spawn(backups.keep_to(Backups(every_hours=6, keep=2), directory, directory.settings(), tasks), "backups")
        await tasks.settle()
        while clock.step(end):
            await tasks.settle()
        await tasks.stop()

    names = sorted(path.name for path in directory.backups.iterdir())
    assert names == ["mine.zip", "scheduled-20250101-060000+0000.zip", "scheduled-20250101-120000+0000.zip"]
    assert restoring.verified(directory.backups / names[-1], directory).snapshot.records


def test_belongings_carry_every_file_that_the_settings_name(tmp_path):
    here, there = DataDirectory(tmp_path / "here"), DataDirectory(tmp_path / "there")
    here.create()
    for name in ("ca", "plugin.py", "hook-ca"):
        (tmp_path / name).write_text(name)
    cluster = {"server": "https://hook", "certificate-authority": "hook-ca", "tls-server-name": "name"}
    hook = {"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]}
    hook |= {"clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": {"token": "t"}}]}
    (tmp_path / "hook").write_text(json.dumps(hook))
    named = {"store": "etcd://e", "store-ca-file": f"{tmp_path}/ca", "plugin": [f"{tmp_path}/plugin.py"]}
    settings = Settings().overlaid(named | {"server": {"authorization-webhook": f"{tmp_path}/hook"}}, "")

    copied = belongings.unpack(packed := belongings.pack(here, settings), there)

    assert [Path(file).read_text() for file in (copied.store_ca_file, *copied.plugin)] == ["ca", "plugin.py"]
    assert Kubeconfig.read(Path(copied.server.authorization_webhook)) == Kubeconfig.read(tmp_path / "hook")
    assert Keyring(there.keys).authority().certificate == Keyring(here.keys).authority().certificate
    assert not [path for path in there.path.rglob("*") if path.stat().st_mode & 0o077]
    escaping = msgspec.msgpack.encode(msgspec.msgpack.decode(packed) | {"keys": {"../../out": b""}})
    with pytest.raises(SetupError, match="damaged"):
        belongings.unpack(escaping, there)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_an_upgrade_backs_up_first_and_an_older_wherry_can_roll_it_back(stopped, wherry, monkeypatch, is_interrupted):
    directory, records = DataDirectory(stopped), sqlitefile.read(stopped / "state.db")[1]
    backup = directory.backups / "format-1.zip"

    def step(directory):
        with closing(sqlite3.connect(directory.database, isolation_level=None)) as database:
            database.execute("UPDATE objects SET name = upper(name)")
        if is_interrupted:
            raise InterruptedError

    with monkeypatch.context() as newer:
        newer.setattr(directories, "FORMAT", 2)
        newer.setattr(upgrading, "STEPS", {1: step})
        with suppress(InterruptedError):
            asyncio.run(upgrading.upgrade(directory, directory.settings()))
        if not is_interrupted:
            wherry(stopped, "backup", "create", later := stopped.parent / "later.zip")

    if is_interrupted:
        assert f"Roll it back with `wherry backup restore {backup}`" in wherry.refused(stopped, "up")
    else:
        assert "has format 2, and this wherry reads up to 1" in wherry.refused(stopped, "up")
        assert "has format 2" in wherry.refused(stopped, "backup", "restore", later, "--yes")
    wherry(stopped, "backup", "restore", backup, "--yes")
    assert (directory.format(), sqlitefile.read(directory.database)[1]) == (1, records)


def test_a_directory_of_format_1_opens_with_every_object(start, tmp_path):
    """Never write it anew: it stands for users' directories. It has no keys, so the start makes them."""
    data = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "data")
    (data / "state.db").write_bytes(gzip.decompress((data / "state.db.gz").read_bytes()))
    with closing(sqlite3.connect(data / "state.db")) as database:
        rows = database.execute(
            "SELECT collection, namespace, name, value FROM objects WHERE collection != 'nodeports'"
        )
        stored = {tuple(row[:3]): json.loads(row[3]) for row in rows}

    served = everything(start(data).api)

    assert len(stored) > 300
    assert {key: served[key]["metadata"]["uid"] for key in stored} == {
        k: v["metadata"]["uid"] for k, v in stored.items()
    }
    for key in (key for key in stored if key[2] == "ours"):
        assert essence(stored[key] | served[key]) == essence(stored[key])
