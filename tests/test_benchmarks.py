"""The benchmarks still run. At this size their figures mean nothing."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests import forking

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they read /proc")


def last_line(command):
    done = forking.run("-m", *command.split(), cwd=Path(__file__).parents[1])
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def test_the_comparison_of_servers_runs_to_its_end(binaries):
    assert last_line("benchmarks.servers --most 1 --scale 0.005").startswith("| A watch event")


def test_the_comparison_with_upstream_runs_to_its_end(binaries, tmp_path):
    row = last_line(f"benchmarks --rounds 1 --scale 0.005 --only get --plot {tmp_path}/plot.svg")

    title, theirs, ours, ratio, *_ = row.strip("| ").split(" | ")
    assert (title, theirs[-2:], ours[-2:]) == ("CPU for a get", "µs", "µs")
    assert ratio in ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()
    # The other workloads would only spend upstream's time.
    assert "anti-affinity" in last_line("benchmarks --rounds 1 --scale 0.005 --no-upstream")


@pytest.mark.parametrize(
    ("command", "last_words"),
    [
        pytest.param(
            "benchmarks.scale --nodes 3 --pods 20 --replicas 2 --grace 0",
            "Memory since the restart",
            marks=pytest.mark.waits,
        ),
        pytest.param("benchmarks.churn --minutes 0.02 --pause 0", "MiB on disk", marks=pytest.mark.waits),
        ("benchmarks.growth --scale 0.01 --changes 1 webhooks", "Webhooks"),
        ("benchmarks.stalls --pods 2 --items 2 --definitions 1", "OpenAPI 2"),
        ("benchmarks.what_if --nodes 2 --pods 15", "MiB"),
        ("benchmarks.safety --creates 5 --gibibytes 0.002 --files 5", "without its volumes"),
    ],
)
def test_a_benchmark_runs_to_its_end(command, last_words):
    assert last_words in last_line(command)
