import sys
from pathlib import Path

import pytest

from wherry import Cluster

PROGRAMS = Path(__file__).with_name("programs")
collect_ignore_glob = [] if sys.platform == "linux" else ["test_*"]


@pytest.fixture
def cluster():
    with Cluster(virtual_time=True, seed=1, bare=True) as cluster:
        yield cluster


@pytest.fixture
def run(cluster):
    """Runs one of the programs, or Python's source text."""

    def run(program, **arguments):
        words = [program] if program.endswith(".py") else ["-c", program]
        return cluster.run(["python", *words], cwd=PROGRAMS, **arguments)

    return run
