"""Each answer is what upstream was seen to do. `python -m tools.parity.whatif` asks upstream again."""

import pytest

from tools.parity.whatif import scenarios
from wherry import AsyncCluster


@pytest.mark.parametrize("name", scenarios.SCENARIOS)
async def test_the_answer_is_what_happens_upstream(name):
    scenario = scenarios.named(name)
    async with AsyncCluster(nodes=0, virtual_time=True, seed=1, bare=True) as cluster:
        for node, labels in scenarios.labels_of_nodes(name).items():
            await cluster.add_node(node, cpu=4, labels=labels)
        await cluster.apply(scenario.first)
        answer = await cluster.what_if(**scenario.change, namespace=name)

    said = scenarios.predicted(answer.to_dict()["findings"])
    assert said == (set(scenario.harmed.split()), set(scenario.others.split())), str(answer)
    assert answer.verdict == ("worse" if scenario.harmed else "safe"), str(answer)
    assert all(each.why for each in answer.findings)
