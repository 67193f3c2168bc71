"""The examples run as a user runs them, and the benchmark of `Cluster` still works."""

from pathlib import Path

import pytest

from tests import forking

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("examples/node_loss.py", ["after 0:06:10, 6 of 6", "after 0:01:40, 6 of 6"]),
        ("examples/cronjob_month.py", ["30 backups in 31 nights", "None on 2025-03-30"]),
        ("examples/capacity.py", ["63 of 63", "60 of 63", "60 Insufficient cpu"]),
        ("-m benchmarks.embedded --rounds 1 --no-upstream", ["A fresh Cluster()", "times real time"]),
    ],
    ids=["node loss", "CronJob", "capacity", "benchmark"],
)
def test_example(command, says):
    done = forking.run(*command.split(), cwd=ROOT)

    assert done.returncode == 0, done.stdout + done.stderr
    assert [words for words in says if words not in done.stdout] == [], done.stdout


def test_the_tests_of_the_example_operator_pass():
    done = forking.run_pytest("examples/operator", cwd=ROOT)

    assert done.returncode == 0, done.stdout + done.stderr
    assert " 2 passed" in done.stdout
