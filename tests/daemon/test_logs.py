"""The rotation of the logs that other programs hold open."""

from tests import forking
from wherry.clock import RealClock
from wherry.datadir import logs
from wherry.datadir.directory import DataDirectory
from wherry.kubelet.shipping.tails import LogSource, Tails
from wherry.tasks import Tasks


async def test_a_log_is_rotated_under_its_writer_and_shipped_once(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MOST_BYTES", 10)
    live = tmp_path / "nodes/node-2/containerd/containerd.log"
    live.parent.mkdir(parents=True)
    rotated, source, tails = live.with_suffix(".log.1"), LogSource(live, {}), Tails(tmp_path / "shipped.json")

    def shipped():
        tails.follow([(rotated, source), (live, source)])
        return b"".join(block for _ in range(2) for _, block in tails.read())

    with live.open("ab", buffering=0) as writer:
        writer.write(b"first\n")
        assert shipped() == b"first\n"
        writer.write(b"second\n")
        tasks = Tasks(RealClock())
        tasks.spawn(logs.rotate_logs(DataDirectory(tmp_path), tasks), "rotation")
        await tasks.settle()
        await tasks.stop()
        writer.write(b"third\n")

    assert (rotated.read_bytes(), live.read_bytes()) == (b"first\nsecond\n", b"third\n")
    assert sorted(shipped().split()) == [b"second", b"third"]
    tails.close()


def test_stray_output_follows_wherrys_own_log_to_its_new_file(tmp_path):
    script = f"""
import io, logging, os, pathlib
from wherry.cli import process
from wherry.datadir.directory import DataDirectory
process.MOST_BYTES = 100
process.Detached(DataDirectory(pathlib.Path({str(tmp_path)!r})), io.StringIO(), "")
for count in range(4):
    logging.info("x" * 50)
os.write(2, b"stray")
"""
    assert forking.run("-c", script).returncode == 0
    assert (tmp_path / "wherry.log").read_text().endswith("x\nstray")
    assert (tmp_path / "wherry.log.1").exists()
