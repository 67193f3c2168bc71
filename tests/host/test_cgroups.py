"""Version 2 of cgroups, on a folder that is laid out like one. The tests with containers use the machine's own."""

from types import SimpleNamespace

import pytest

from wherry.host.cgroup_stats import CgroupReader, DiskIo, Pressure, Stall
from wherry.host.cgroups import Cgroups, Limits, Usage


@pytest.fixture
def root(tmp_path):
    (tmp_path / "node").mkdir()
    for folder in (tmp_path, tmp_path / "node"):
        (folder / "cgroup.controllers").write_text("cpuset cpu io memory\n")
    return tmp_path


def test_limits_are_written_and_controllers_handed_down(root):
    Cgroups(root).apply("/node/pod", Limits(cpu_shares=1024, cpu_quota=50_000))
    written = {file.name: file.read_text() for file in (root / "node/pod").iterdir()}
    assert written == {"cpu.weight": "39", "cpu.max": "50000 100000", "memory.max": "max"}
    assert (root / "node/cgroup.subtree_control").read_text() == "+cpu +memory"


def test_the_working_set_leaves_out_idle_cache(root):
    counters = "anon 1\ninactive_file 300\npgfault 5\npgmajfault 2\n"
    files = {"cpu.stat": "usage_usec 7\n", "memory.current": "1000\n", "memory.stat": counters}
    for name, text in files.items():
        (root / "node" / name).write_text(text)
    assert (Cgroups(root).usage("/node"), Cgroups(root).usage("/gone")) == (Usage(7000, 1000, 700, 1, 5, 2), None)


def test_a_scrape_reads_throttling_disks_and_pressure(root):
    files = {
        "cpu.stat": "usage_usec 7\nnr_periods 10\nnr_throttled 4\nthrottled_usec 9\n",
        "memory.current": "1000\n",
        "memory.stat": "anon 1\nfile 500\nfile_mapped 6\ninactive_file 300\npgfault 5\npgmajfault 2\n",
        "memory.events": "oom 3\noom_kill 1\n",
        "io.stat": "999:9 rbytes=4096 wbytes=512 rios=2 wios=1 dbytes=0 dios=0\n999:8 \n",
        "cpu.pressure": "some avg10=1.50 avg60=0.25 avg300=0.00 total=1234\n",
        "io.pressure": "some avg10=0 avg60=0 avg300=0 total=8\nfull avg10=0 avg60=0 avg300=2.00 total=3\n",
    }
    for name, text in files.items():
        (root / "node" / name).write_text(text)
    reader = CgroupReader(Cgroups(root))

    stats = reader.stats("/node")

    assert (stats.cpu_nanoseconds, stats.periods, stats.throttled_periods, stats.throttled_nanoseconds) == (
        7000,
        10,
        4,
        9000,
    )
    assert (stats.working_set, stats.cache, stats.mapped, stats.oom_kills) == (700, 500, 6, 1)
    assert stats.disks == {"999:9": DiskIo(reads=2, writes=1, read_bytes=4096, written_bytes=512)}
    assert reader.pressure("/node") == {
        "cpu": Pressure(some=Stall(1.5, 0.25, 0, 1234), full=Stall()),
        "io": Pressure(some=Stall(total=8), full=Stall(avg300=2, total=3)),
    }
    assert (reader.stats("/gone"), reader.pressure("/gone")) == (None, {})


def test_version_1_counts_each_disk_in_two_files(tmp_path):
    files = {
        "memory.usage_in_bytes": "1000\n",
        "memory.stat": "rss 9\ntotal_rss 1\ntotal_rss_huge 8\ntotal_inactive_file 300\n",
        "cpuacct.usage": "7000\n",
        "blkio.throttle.io_serviced_recursive": "999:9 Read 2\n999:9 Write 1\n999:9 Total 3\nTotal 3\n",
        "blkio.throttle.io_service_bytes_recursive": "999:9 Read 4096\n999:9 Write 512\nTotal 4608\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    layout = SimpleNamespace(is_unified=False, homes=dict.fromkeys(("memory", "cpuacct", "blkio"), tmp_path))

    stats = CgroupReader(layout).stats("")

    assert (stats.cpu_nanoseconds, stats.working_set, stats.anonymous) == (7000, 700, 1)
    assert stats.disks == {"999:9": DiskIo(reads=2, writes=1, read_bytes=4096, written_bytes=512)}


def test_only_the_root_of_a_container_can_be_in_the_way(root):
    (root / "cgroup.procs").write_text("1\n")
    assert not Cgroups(root).is_root_occupied()
    (root / "cgroup.type").write_text("domain\n")
    assert Cgroups(root).is_root_occupied()
