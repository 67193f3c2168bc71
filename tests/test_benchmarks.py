"""The benchmarks still run. At this size their figures mean nothing."""

import sys
from pathlib import Path

import pytest

from tests import forking


@pytest.mark.skipif(sys.platform != "linux", reason="they read /proc")
@pytest.mark.parametrize(
    ("command", "last_words"),
    [
        ("benchmarks --rounds 1 --scale 0.005 --no-upstream", "anti-affinity"),
        ("benchmarks.scale --nodes 10 --pods 100 --replicas 10", "Restart to ready"),
        ("benchmarks.churn --minutes 0.02 --pause 0", "MiB on disk"),
        ("benchmarks.safety --creates 5 --gibibytes 0.002 --files 5", "without its volumes"),
    ],
)
def test_a_benchmark_runs_to_its_end(command, last_words):
    done = forking.run("-m", *command.split(), cwd=Path(__file__).parents[1])
    assert last_words in done.stdout.rstrip().rpartition("\n")[2], done.stderr
