"""wherry answers as upstream does: on the cases that need controllers, and on a slice of generated objects.

`tests/kinds` plays the other cases against recordings of upstream's replies.
"""

import asyncio

from tests.serving import serving
from tools.parity import golden
from tools.parity.cases import load
from tools.parity.generate.differences import Findings, deliberate_differences
from tools.parity.generate.memory import Memory
from tools.parity.generate.search import Search, plan
from tools.parity.run import Run
from tools.parity.server import connected
from tools.reference import VERSION
from wherry import Cluster


async def test_cases_with_controllers(reference):
    recordings = {file: golden.recorded(file, VERSION.rpartition(".")[0]) for file in golden.CASE_FILES}
    cases = [case for case in load(golden.CASE_FILES)[0] if not recordings[case.file][case.name]["replies"]]

    with Cluster(nodes=0, bare=True, kubernetes_version=VERSION) as cluster:
        async with connected(reference, cluster.kubeconfig) as servers:
            results = await Run(*servers).check_all(cases)

    assert len(results) > 60
    assert {case.name: difference for case, difference in results if difference} == {}


async def test_generated_objects(bare_reference, tmp_path):
    async with serving(kubernetes_version=VERSION) as api:
        await asyncio.to_thread((tmp_path / "kubeconfig").write_bytes, api.config.text())
        async with connected(bare_reference, tmp_path / "kubeconfig") as servers:
            search = Search(*servers, Memory(None), Findings(deliberate_differences()))
            await search.run(await plan(servers[0], count=1000, seed=1))

    assert search.subject.requests > 1000
    assert not search.findings.groups, search.findings.report()
