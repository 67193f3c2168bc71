"""Any other program is idle when it sleeps, and Go's clock is moved."""

import platform
from pathlib import Path

import pytest

from tests.go import build

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="module")
def hourly(go, tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("this needs Go on x86-64")
    return build(PROGRAMS / "hourly.go", tmp_path_factory.mktemp("go") / "hourly")


def made(cluster):
    names = [each["metadata"]["name"] for each in cluster.list("configmaps", "default")]
    return [name for name in names if name.startswith("at-")]


@pytest.mark.upstream
@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$0"; exit']], ids=["itself", "from a script"])
def test_a_stripped_go_program_follows_the_clock(cluster, hourly, wrapper):
    operator = cluster.run([*wrapper, hourly])
    assert made(cluster) == ["at-00-00"]
    assert wrapper or operator.output == "started 2025-01-01\n"

    cluster.advance(minutes=59)
    assert made(cluster) == ["at-00-00"]
    cluster.advance(hours=2, minutes=1)
    assert len(made(cluster)) == 4


@pytest.mark.waits
def test_settle_waits_for_a_script_and_its_children(cluster):
    cluster.run(["sh", "-c", "python -S copier.py; exit"], cwd=PROGRAMS)
    cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "at-once"}})
    assert made(cluster) == ["at-once"]
