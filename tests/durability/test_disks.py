"""A disk that loses power, fills up, or damages the database."""

import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from pyrage import x25519

from tests.durability.contents import MAPS
from tests.needs import require
from tools.reference.processes import StartError
from tools.robustness.rig import started
from tools.robustness.servers import Api, Server, until
from wherry.store.journals.sqlite import acknowledged
from wherry.store.journals.sqlite import database as sqlite


@contextmanager
def mounted(folder, *how):
    """Yields the way into a mount that only a new mount namespace has, and the command that enters that namespace."""
    folder.mkdir()
    script = ["sh", "-c", 'mount "$@" && echo && exec cat', "sh", *map(str, how), folder]
    with subprocess.Popen(["unshare", "--mount", *script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        require(holder.stdout.readline(), f"cannot mount {how}")
        yield Path(f"/proc/{holder.pid}/root{folder}"), ["nsenter", f"--target={holder.pid}", "--mount"]


@contextmanager
def serving_from(folder, *how):
    with mounted(folder, *how) as (seen, entry):
        server = Server(folder / "data", within=entry)
        with started(server):
            yield server, Api(seen / "data" / "kubeconfig"), seen


@pytest.mark.usefixtures("as_root")
def test_a_power_cut_takes_no_write_that_was_acknowledged(tmp_path):
    """A copy of a mounted disk's image has only what was synced."""
    image, cut = tmp_path / "disk.img", tmp_path / "cut.img"
    mkfs = shutil.which("mkfs.ext4", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    require(mkfs, "mkfs.ext4 is not installed")
    subprocess.run([mkfs, "-q", image, "32M"], check=True, capture_output=True)
    with serving_from(tmp_path / "before", "-o", "loop,commit=600", image) as (server, api, seen):
        with ThreadPoolExecutor(4) as threads:
            made = list(threads.map(lambda n: api("POST", MAPS, {"metadata": {"name": f"m{n}"}}), range(40)))
        server.stop()
        (seen / "unsynced").write_text("this is lost")
        shutil.copy(image, cut)

    # The record of the writes is whole too, so that damage to the log would still be noticed.
    with mounted(tmp_path / "copy", "-o", "loop", shutil.copy(cut, tmp_path / "copy.img")) as (seen, _):
        noted = acknowledged.read(seen / "data" / "state.db")
    assert max(noted.values()) >= max(int(obj["metadata"]["resourceVersion"]) for obj in made)

    with serving_from(tmp_path / "after", "-o", "loop", cut) as (_, api, seen):
        assert not (seen / "unsynced").exists()
        assert [api("GET", f"{MAPS}/{obj['metadata']['name']}") for obj in made] == made


@pytest.mark.usefixtures("as_root")
def test_on_a_full_disk_writes_fail_clearly_and_reads_go_on_until_there_is_room(tmp_path):
    with serving_from(tmp_path / "disk", "-t", "tmpfs", "-o", "size=24m", "tmpfs") as (server, api, seen):
        with pytest.raises(OSError, match="No space left"):
            (seen / "ballast").write_bytes(bytes(24 * 2**20))
        made = []
        for number in range(100):  # The log may have room left inside.
            body = {"metadata": {"name": f"m{number}"}, "data": {"text": "x" * 2**19}}
            status, reply = api.attempt("POST", MAPS, body)
            if status != 201:
                break
            made.append(f"m{number}")

        assert (status, "disk is full" in reply["message"]) == (500, True)
        assert [obj["metadata"]["name"] for obj in api("GET", MAPS)["items"] if "text" in obj["data"]] == sorted(made)
        (seen / "ballast").unlink()
        kept = api("POST", MAPS, body)
        server.stop()
        server.start()
        assert Api(seen / "data" / "kubeconfig")("GET", f"{MAPS}/{kept['metadata']['name']}") == kept


@pytest.mark.usefixtures("as_root")
def test_backups_never_fill_a_disk_and_a_full_one_leaves_the_earlier_ones_whole(stopped, start, wherry, tmp_path):
    def set_volume(size):
        (stopped / "volumes" / "pvc-1").mkdir(parents=True, exist_ok=True)
        (stopped / "volumes" / "pvc-1" / "file").write_bytes(random.Random(1).randbytes(size))

    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=4m", "tmpfs") as (seen, entry):

        def backup(*words):
            command = [*entry, sys.executable, "-m", "wherry", "backup", *words, "--data-dir", stopped]
            return subprocess.run(command, capture_output=True, text=True)

        set_volume(100)
        assert backup("create", tmp_path / "disk" / "mine.zip").returncode == 0
        earlier = (seen / "mine.zip").read_bytes()
        set_volume(5 * 2**20)
        for flags in ((), ("--recipient", str(x25519.Identity.generate().to_public()))):
            assert "No space left" in backup("create", tmp_path / "disk" / "mine.zip", "--yes", *flags).stderr
        assert {path.name: path.read_bytes() for path in seen.iterdir()} == {"mine.zip": earlier}

        set_volume(3800 * 2**10)  # This would fit, and leave less than a tenth of the disk.
        schedule = {"backups": {"folder": str(tmp_path / "disk"), "volumes": True}}
        (tmp_path / "config.yaml").write_text(json.dumps(schedule))
        start(stopped, "--config", tmp_path / "config.yaml", within=entry)
        until(lambda: "too little room on the disk. It was taken again, without volumes" in wherry(stopped, "status"))
        assert [path.stat().st_size < 2**20 for path in seen.glob("*scheduled-*")] == [True]


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:40960] + bytes(8192) + whole[49152:],
        lambda whole: whole.replace(b'"kind":"Namespace"', b'"kind":\0Namespace"'),
    ],
    ids=["emptied", "cut short", "pages zeroed", "an object garbled"],
)
def test_a_damaged_database_is_refused_untouched_with_the_way_to_restore(stopped, start, wherry, tmp_path, damage):
    database = stopped / "state.db"
    wherry(stopped, "backup", "create", tmp_path / "backup.zip")
    records = sqlite.read(database)[1]
    database.write_bytes(damaged := damage(database.read_bytes()))

    with pytest.raises(StartError, match=r"damaged.*`wherry backup restore FILE`"):
        start(stopped)
    assert database.read_bytes() == damaged

    wherry(stopped, "backup", "restore", tmp_path / "backup.zip", "--yes")
    assert sqlite.read(database)[1] == records
