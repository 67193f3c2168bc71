"""The folder that is kept applied."""

import json

import pytest

from tests.builders import config_map, definition, names, namespace, widget
from wherry import AsyncCluster
from wherry.daemon.manifests import ManifestFolder
from wherry.datadir import manifest_record
from wherry.datadir.directory import DataDirectory


class Folder:
    def __init__(self, cluster, tmp_path):
        self.cluster, self.path, self._directory = cluster, tmp_path / "manifests", DataDirectory(tmp_path)
        self.path.mkdir()
        self._tasks = cluster._plane.tasks.scope()

    async def start(self, prunes=False):
        await self._tasks.stop()
        self._tasks = tasks = self.cluster._plane.tasks.scope()
        folder = ManifestFolder(str(self.path), self.cluster._plane.client, self._directory, tasks, prunes=prunes)
        tasks.spawn(folder.keep_applied(), "manifests")

    def write(self, name, *objects):
        (self.path / name).write_text("\n---\n".join(map(json.dumps, objects)))

    async def look(self, seconds=5):
        """The ConfigMaps that the files have made, and the problems."""
        await self.cluster.advance(seconds=seconds)
        made = [name for name in names(await self.cluster.list("configmaps", "default")) if name != "kube-root-ca.crt"]
        return made, manifest_record.read(self._directory, str(self.path)).problems


@pytest.fixture
async def folder(tmp_path):
    async with AsyncCluster(nodes=0, virtual_time=True) as cluster:
        yield Folder(cluster, tmp_path)


async def test_changes_are_applied_and_a_mistake_holds_up_only_itself(folder):
    (folder.path / "deeper").mkdir()
    folder.write("a.yaml", widget("w", namespace="shop"), config_map("a", {"size": "1"}))
    folder.write("deeper/z.yml", namespace("shop"), definition())
    folder.write(".a.yaml", config_map("hidden"))
    await folder.start()
    assert await folder.look(1) == (["a"], ())
    assert names(await folder.cluster.list("widgets", namespace="shop")) == ["w"]

    typo = "\ufeffapiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: b}\r\ndatta: {}\r\n"
    (folder.path / "b.yaml").write_bytes(typo.encode())
    (folder.path / "c.yaml").write_text("a: [")
    folder.write("d.yaml", config_map("a"), config_map("late", namespace="later"))
    folder.write("a.yaml", config_map("a", {"size": "22"}))
    _, (misspelt, unreadable, twice, homeless) = await folder.look()
    assert misspelt.endswith("b.yaml, document 1, line 4: datta is not a field of ConfigMap. Did you mean data?")
    assert ("c.yaml, line" in unreadable, "is also in" in twice, "not found" in homeless) == (True, True, True)
    assert (await folder.cluster.get("configmap", "a"))["data"] == {"size": "22"}

    await folder.cluster.apply(namespace("later"))
    assert len((await folder.look(10))[1]) == 3
    for file in folder.path.glob("*.yaml"):
        file.unlink()
    assert await folder.look() == (["a"], ())
    await folder.start(prunes=True)
    assert await folder.look() == (["a"], ())


async def test_pruning_deletes_only_what_has_surely_left(folder):
    folder.write("a.yaml", namespace("shop"), *map(config_map, ("gone", "moved", "remade")))
    folder.write("b.yaml", config_map("b"))
    await folder.start(prunes=True)
    await folder.look()
    await folder.cluster.delete("configmap", "remade")
    await folder.cluster.apply(config_map("remade"))
    everything = ["b", "gone", "moved", "remade"]

    for broken in ("a: [", ""):
        (folder.path / "a.yaml").write_text(broken)
        made, problems = await folder.look()
        assert (made, len(problems)) == (everything, 1)
    away = folder.path.rename(folder.path.with_name("away"))
    assert await folder.look() == (everything, (f"cannot read {folder.path}: No such file or directory",))
    folder.path.mkdir()
    made, (problem,) = await folder.look()
    assert (made, "nothing is pruned" in problem) == (everything, True)

    (away / "a.yaml").write_text("# Nothing is left here.")
    away.replace(folder.path)
    folder.write("b.yaml", config_map("b"), config_map("moved"))
    await folder.start(prunes=True)
    assert await folder.look() == (["b", "moved", "remade"], ())
    assert (await folder.cluster.get("namespace", "shop"))["status"]["phase"] == "Active"
