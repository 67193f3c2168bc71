"""Stored objects fare as they do upstream: under seeded sequences of writes, and under Helm."""

import asyncio
import os

import pytest

from tests.serving import serving
from tools.parity import DATA
from tools.parity.cases import Step
from tools.parity.generate.differences import deliberate_differences
from tools.parity.generate.seeds import load_seeds
from tools.parity.generate.shapes import Catalogue
from tools.parity.normalise import Normaliser
from tools.parity.server import connected
from tools.parity.stateful.generation import batches
from tools.parity.stateful.playing import Comparison, Outcome
from tools.parity.stateful.search import Search, excuses
from tools.parity.stateful.sequences import Request
from tools.reference import VERSION


@pytest.fixture
async def kubeconfigs(bare_reference, tmp_path):
    async with serving(kubernetes_version=VERSION) as api:
        await asyncio.to_thread((tmp_path / "kubeconfig").write_bytes, api.config.text())
        yield bare_reference, tmp_path / "kubeconfig"


async def test_seeded_sequences(kubeconfigs):
    async with connected(*kubeconfigs, timeout=60, keep=True) as servers:
        search = Search(Comparison(*servers, jobs=32))
        await search.run(batches(await load_seeds(Catalogue(servers[0])), seed=1, count=200, size=25, kinds=[]))

        assert (search.played, search.unplayed) == (200, [])
        assert not search.differences, "\n".join(await search.cases(3))


@pytest.mark.parametrize(
    ("kind", "name", "side", "is_excused"),
    [
        ("sa", None, "reference", True),
        ("sa", "a", "reference", False),
        ("sa", None, "subject", False),
        ("cm", None, "reference", False),
    ],
)
def test_an_excuse_holds_only_for_what_it_names(kind, name, side, is_excused):
    sequence = Request("APPLY", kind, {"secrets": [{"name": name}]}), Request("MERGE", kind, {})
    outcome = Outcome(sequence, [201, 200], "MERGE: differs at body.metadata.managedFields", f"{side} has nothing")

    assert any(excuses(rule, outcome) for rule in deliberate_differences()) == is_excused


async def test_a_helm_release_that_changes_its_strategy_and_its_volumes(kubeconfigs, binaries, tmp_path):
    async def helm(kubeconfig, *arguments):
        environment = os.environ | {"KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path)}
        process = await asyncio.create_subprocess_exec(binaries / "helm", *arguments, env=environment)
        assert await process.wait() == 0

    async def deployment(server):
        reply = await server.send("GET", "/apis/apps/v1/namespaces/default/deployments/store")
        normaliser = Normaliser("no run has this id")
        normaliser.managers.add("helm")
        return normaliser.view(Step("GET", "deploy"), reply)["body"]

    changes = "strategy.type=Recreate,strategy.rollingUpdate=null,persistent=false,securityContext=null"
    async with connected(*kubeconfigs) as (reference, subject):
        for command, strategy, source in (
            (["install", "store", DATA / "chart"], "RollingUpdate", "persistentVolumeClaim"),
            (["upgrade", "store", DATA / "chart", "--set", changes], "Recreate", "emptyDir"),
            (["rollback", "store", "1"], "RollingUpdate", "persistentVolumeClaim"),
        ):
            await asyncio.gather(*(helm(kubeconfig, *command) for kubeconfig in kubeconfigs))

            found = await deployment(subject)
            assert found == await deployment(reference)
            assert found["spec"]["strategy"]["type"] == strategy
            assert found["spec"]["template"]["spec"]["volumes"][0].keys() == {"name", source}
            assert [entry["manager"] for entry in found["metadata"]["managedFields"]] == ["helm"]
