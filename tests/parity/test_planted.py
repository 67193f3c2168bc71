"""The tools find a difference planted in a second upstream, and no other."""

import pytest

from tools.parity import DATA
from tools.parity.cases import load
from tools.parity.generate.differences import Findings
from tools.parity.generate.memory import Memory
from tools.parity.generate.search import Search, plan
from tools.parity.generate.seeds import MINIMAL
from tools.parity.run import Run
from tools.parity.server import connected
from tools.reference import control_plane

PLANTED = "differs at body.spec.tolerations.tolerationSeconds"


@pytest.fixture(scope="module")
def altered(binaries, tmp_path_factory):
    flags = ["--default-not-ready-toleration-seconds=301"]
    with control_plane(tmp_path_factory.mktemp("altered"), api_only=True, flags=flags) as kubeconfig:
        yield kubeconfig


@pytest.fixture
async def servers(reference, altered):
    async with connected(reference, altered) as pair:
        yield pair


async def searched(servers, kinds, memory=None, deliberate=()):
    search = Search(*servers, memory or Memory(None), Findings(deliberate))
    trials = await plan(servers[0], kinds=kinds, fields="^spec.hostname|^data", count=20)
    await search.run(trial for trial in trials if trial.edits or trial.seed.name == MINIMAL)
    return search


async def test_a_case_shows_the_planted_default(servers):
    cases, _ = load([DATA / "cases" / "crud.yaml"])

    results = await Run(*servers).check_all(case for case in cases if case.name in ("Pod", "Secret"))

    differences = {case.name: difference for case, difference in results}
    assert differences["Secret"] is None
    assert "tolerationSeconds: reference has 300, subject has 301" in differences["Pod"]


async def test_the_generator_reports_it_once_with_the_smallest_example(servers):
    findings = (await searched(servers, "pod|cm")).findings

    assert list(findings.groups) == [PLANTED]
    assert "create pod 'minimal'\n" in findings.report()


async def test_a_deliberate_difference_is_skipped_for_its_kinds_and_changes_only(servers):
    excused = await searched(servers, "pod", deliberate=[{"signature": PLANTED, "kinds": "pod"}])
    other = await searched(servers, "pod", deliberate=[{"signature": PLANTED, "kinds": "job"}])
    changed = await searched(servers, "pod", deliberate=[{"signature": PLANTED, "change": "^spec.hostname "}])

    assert not excused.findings.groups
    assert excused.findings.skipped == other.findings.total > 0
    assert 0 < changed.findings.skipped < other.findings.total


async def test_remembered_answers_spare_the_reference_and_hide_nothing(servers, tmp_path):
    first = await searched(servers, "pod|cm", Memory(tmp_path / "answers"))
    first.memory.save()

    second = await searched(servers, "pod|cm", Memory(tmp_path / "answers"))

    assert second.reference.requests < first.reference.requests
    assert second.findings.total == first.findings.total > 0


async def test_the_seed_decides_the_objects(servers):
    async def objects(seed):
        return [trial.changes for trial in await plan(servers[0], kinds="svc", count=50, seed=seed)]

    assert await objects(1) == await objects(1) != await objects(2)
