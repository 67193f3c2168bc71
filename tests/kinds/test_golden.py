"""wherry answers the parity cases as upstream did when they were recorded. This needs no upstream binary."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache

import pytest

from tests.sampling import STRIDE
from tests.serving import serving
from tools.parity import DATA, golden
from tools.parity.cases import load
from tools.parity.server import Server
from tools.reference import VERSION
from wherry import Cluster
from wherry.api.level import VERSIONS

REFERENCE = VERSION.rpartition(".")[0]  # Anyone can record this release, since conda-forge has it.
recorded = cache(golden.recorded)


@cache
def cases_in(file):
    return load([file])[0]


@asynccontextmanager
async def subject(directory, version):
    async with serving(kubernetes_version=version) as api:
        await asyncio.to_thread((directory / "kubeconfig").write_bytes, api.config.text())
        server = Server("subject", directory / "kubeconfig", timeout=60, patience=30)
        async with server.http:
            yield server


def recordings(version, key="replies"):
    """Each case that has replies of this release, with those."""
    for file in golden.CASE_FILES:
        cases, recording = cases_in(file), recorded(file, version)
        missing = golden.unrecorded(cases, recording)
        if missing and version == REFERENCE:
            pytest.fail(f"{file.name} has cases with no recording: {missing}. Run `{golden.COMMAND}`.")
        present = (case for case in cases if case.name not in missing)
        yield from ((case, replies) for case in present if (replies := recording[case.name].get(key)))


def is_particular(case, replies, key="replies", releases=(VERSIONS[0], VERSIONS[-1])):
    """Whether one of these releases answers a case otherwise."""
    others = (recorded(case.file, version).get(case.name, {}) for version in releases)
    return any(other.get(key) != replies for other in others)


async def differences(server, playable):
    turns = asyncio.Semaphore(32)

    async def play(case, replies):
        async with turns:
            return f"{case.file.name}: {case.name}", await golden.difference(server, case, replies)

    results = await asyncio.gather(*(play(*each) for each in playable))
    return {name: difference for name, difference in results if difference}


@pytest.mark.parametrize("version", VERSIONS)
async def test_recorded_cases(tmp_path, version):
    playable = list(recordings(version))
    if version in (REFERENCE, VERSIONS[-1]):
        assert len(playable) > 400
    else:  # What all releases answer alike is played at those two.
        playable = [each for each in playable if is_particular(*each)]
        assert len(playable) > 20
    if version == REFERENCE:  # The newest plays all that both answer alike.
        playable = [each for index, each in enumerate(playable) if index % STRIDE == 0 or is_particular(*each)]
    async with subject(tmp_path, version) as server:
        assert await differences(server, playable) == {}


@pytest.mark.parametrize("version", [version for version in VERSIONS if version != REFERENCE])
@pytest.mark.waits
async def test_recorded_cases_with_controllers(version):
    """What the reference answers alike is left to tests/parity, which plays it against the reference itself."""
    key = golden.WITH_CONTROLLERS
    playable = [each for each in recordings(version, key) if is_particular(*each, key, [REFERENCE])]
    assert playable

    with Cluster(nodes=0, bare=True, kubernetes_version=version) as cluster:
        server = Server("subject", cluster.kubeconfig, timeout=60, patience=30)
        async with server.http:
            assert await differences(server, playable) == {}


async def test_a_changed_case_and_a_changed_answer_are_both_noticed(tmp_path):
    file = DATA / "cases" / "schemas.yaml"
    case, recording = load([file])[0][0], golden.recorded(file, REFERENCE)
    assert golden.unrecorded([case, replace(case, steps=case.steps[1:])], recording) == [case.name]

    replies = recording[case.name]["replies"]
    replies[1]["body"]["spec"]["ip"] = "other"
    async with subject(tmp_path, REFERENCE) as server:
        assert 'body.spec.ip: reference has "other"' in await golden.difference(server, case, replies)
