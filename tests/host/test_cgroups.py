"""Version 2 of cgroups, on a folder that is laid out like one. The tests with containers use the machine's own."""

import pytest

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


def test_only_the_root_of_a_container_can_be_in_the_way(root):
    (root / "cgroup.procs").write_text("1\n")
    assert not Cgroups(root).is_root_occupied()
    (root / "cgroup.type").write_text("domain\n")
    assert Cgroups(root).is_root_occupied()
