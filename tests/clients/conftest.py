import os
import subprocess

import pytest

from wherry import Cluster


@pytest.fixture
def cluster():
    """In real time, since these clients wait by the real clock."""
    with Cluster(nodes=2) as cluster:
        yield cluster


@pytest.fixture
def run(cluster, binaries, tmp_path):
    """Runs kubectl or Helm, and returns what it printed."""

    def run(line, *more, input=None, status=0, **variables):
        program, *words = line.split()
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "KUBECONFIG": str(cluster.kubeconfig)}
        done = subprocess.run(
            [binaries / program, *words, *map(str, more)],
            input=input,
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
