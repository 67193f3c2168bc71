"""Backups and restores of a cluster's objects, keys and settings."""

import io
import json
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from tests.durability.contents import MAPS, version, watch_from
from tools.robustness.servers import until
from wherry.clock import VirtualClock
from wherry.config.errors import SetupError
from wherry.config.settings import Backups, Settings
from wherry.datadir import bundle
from wherry.datadir.backup import archive, restoring, schedule
from wherry.datadir.backup.progress import Silent
from wherry.datadir.directory import DataDirectory
from wherry.pki.keyring import Keyring
from wherry.pki.kubeconfig import Kubeconfig
from wherry.store.journals.sqlite import database as sqlite
from wherry.tasks import Tasks

SECRET = "/api/v1/namespaces/ours/secrets/ours"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read(path):
    with archive.reading(path) as reader:
        restoring.check_format(path, reader)
        backup = restoring.verified(path, reader, DataDirectory(path.parent), Silent())
    return backup.bundle, backup.snapshot, reader.label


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
    assert "keep it secret" in wherry(stopped, "backup", "create", backup)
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
        revisions.append(sqlite.read(directory / "state.db")[0])

    assert revisions[1] > revisions[0]
    assert [path.read_bytes() for path in stopped.glob("backups/replaced-*/state.db")] == [database]


def test_a_damaged_backup_is_refused_before_anything_is_replaced(stopped, wherry, tmp_path):
    wherry(stopped, "backup", "create", backup := tmp_path / "backup.zip")
    whole, good, before, rng = backup.read_bytes(), read(backup), files_in(stopped), random.Random(1)

    middle = len(whole) // 2
    for content in (b"", b"text", whole[:middle], whole[:middle] + bytes(9) + whole[middle + 9 :]):
        backup.write_bytes(content)
        assert "is damaged" in wherry.refused(stopped, "backup", "restore", backup, "--yes")
    assert files_in(stopped) == before

    for at in (*rng.sample(range(len(whole)), 30), *range(len(whole) - 260, len(whole), 2)):
        backup.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
        with suppress(SetupError):  # Some bytes, such as the times of the parts, bear on nothing.
            assert read(backup) == good


def test_an_interrupted_restore_says_so_and_can_be_run_again(stopped, wherry, tmp_path, monkeypatch):
    wherry(stopped, "backup", "create", backup := tmp_path / "backup.zip")
    records = sqlite.read(stopped / "state.db")[1]
    with monkeypatch.context() as patch:
        patch.setattr(sqlite, "create", lambda *_: Path("/nowhere/state.db").touch())
        wherry.refused(stopped, "backup", "restore", backup, "--yes")

    assert f"did not end. Run `wherry backup restore {backup}`" in wherry.refused(stopped, "up")
    wherry(stopped, "backup", "restore", backup, "--yes")
    assert sqlite.read(stopped / "state.db")[1] == records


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
        tasks.spawn(schedule.keep_to(Backups(every_hours=6, keep=2), directory, directory.settings(), tasks), "backups")
        await tasks.settle()
        while clock.step(end):
            await tasks.settle()
        await tasks.stop()

    names = sorted(path.name for path in directory.backups.iterdir())
    assert names == ["mine.zip", "scheduled-20250101-060000+0000.zip", "scheduled-20250101-120000+0000.zip"]
    assert read(directory.backups / names[-1])[1].records


def test_a_server_of_real_nodes_has_a_schedule_unless_it_is_turned_off():
    def schedule_of(**settings):
        return Settings().overlaid(settings, "").backup_schedule()

    assert schedule_of(runtime="containerd") == Backups(every_hours=12, keep=5, volumes=False)
    assert not schedule_of(runtime="containerd", backups={"every-hours": 0})
    assert not schedule_of(runtime="containerd", joined="https://192.0.2.1:6443")
    assert not schedule_of(runtime="simulated")


def test_a_failed_backup_shows_in_the_status_until_one_succeeds(stopped, start, wherry, tmp_path):
    (obstacle := tmp_path / "disk").touch()
    (tmp_path / "config.yaml").write_text(json.dumps({"backups": {"folder": str(obstacle)}}))
    server = start(stopped, "--config", tmp_path / "config.yaml")
    until(lambda: "FAILED at" in wherry(stopped, "status"))
    server.stop()
    obstacle.unlink()

    server.start()

    until(lambda: "every 12 hours; the last was taken at" in wherry(stopped, "status"))
    (obstacle / "torn.zip").touch()
    _, torn, scheduled = wherry(stopped, "backup", "list").splitlines()
    assert "damaged" in torn
    assert " objects " in scheduled
    assert f"{obstacle}/scheduled-" in scheduled


def test_a_backup_replaces_a_file_only_if_asked_to(stopped, wherry, tmp_path, monkeypatch):
    (backup := tmp_path / "backup.zip").write_text("precious")
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert "pass --yes" in wherry.refused(stopped, "backup", "create", backup)
    assert backup.read_text() == "precious"
    wherry(stopped, "backup", "create", backup, "--yes")
    assert read(backup)[1].records


def test_a_drill_writes_nowhere_that_the_original_does(stopped, wherry, tmp_path):
    directory = DataDirectory(stopped)
    (shared := tmp_path / "other-disk").mkdir()
    places = {"backups": {"folder": str(shared)}, "node": {"ship-logs": {"file": f"{stopped}/logs.jsonl"}}}
    directory.remember(original := directory.settings().overlaid(places, ""))
    wherry(stopped, "backup", "create", backup := tmp_path / "backup.zip")

    assert f"backups.folder no longer names {shared}" in wherry(tmp_path / "drill", "backup", "restore", backup)
    wherry(stopped, "backup", "restore", backup, "--yes")

    drill = DataDirectory(tmp_path / "drill").settings()
    assert (drill.backups.folder, drill.node.ship_logs.file) == ("", f"{tmp_path}/drill/logs.jsonl")
    assert directory.settings() == original
    moved = DataDirectory(stopped.rename(tmp_path / "moved")).settings()
    assert (moved.backups.folder, moved.node.ship_logs.file) == (str(shared), f"{tmp_path}/moved/logs.jsonl")


def test_a_bundle_carries_every_file_that_the_settings_name(tmp_path):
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

    copied = bundle.unpack(packed := bundle.pack(here, settings), there)

    assert [Path(file).read_text() for file in (copied.store_ca_file, *copied.plugin)] == ["ca", "plugin.py"]
    assert Kubeconfig.read(Path(copied.server.authorization_webhook)) == Kubeconfig.read(tmp_path / "hook")
    assert Keyring(there.keys).authority().certificate == Keyring(here.keys).authority().certificate
    assert not [path for path in there.path.rglob("*") if path.stat().st_mode & 0o077]
    escaping = msgspec.msgpack.encode(msgspec.msgpack.decode(packed) | {"keys": {"../../out": b""}})
    with pytest.raises(SetupError, match="damaged"):
        bundle.unpack(escaping, there)
