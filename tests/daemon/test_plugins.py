import pytest

from tests.builders import config_map, deployment
from tests.serving import serving
from wherry.api.types.core import Pod
from wherry.config.errors import SetupError
from wherry.daemon import plugins

PLUGIN = """
def setup(cluster):
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
    cluster.add_node("own")

    @cluster.validate("configmaps")
    def needs_an_owner(config):
        return config["data"]["owner"] != "nobody"

    @cluster.simulate("app:1")
    def app(container):
        container.log(cluster.get("namespace", "shop")["status"]["phase"])
"""


async def test_a_plugin_runs_in_a_served_cluster_and_fails_closed(tmp_path, caplog):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    async with serving() as api:
        await plugins.set_up(api.running, plugins.load([tmp_path / "plugin.py"]))
        maps = "/api/v1/namespaces/shop/configmaps"

        await api.call("POST", maps, config_map("a", {"owner": "ada"}), 201)
        await api.call("POST", maps, config_map("b", {"owner": "nobody"}), 403)
        refusal = await api.call("POST", maps, config_map("c", {"other": "x"}), 500)

        assert "needs_an_owner raised KeyError" in refusal["message"]
        assert 'plugin.py", line 8, in needs_an_owner' in caplog.text


async def test_a_plugin_is_set_up_before_the_components_start(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    async with serving() as api:
        await plugins.set_up(api.running, plugins.load([tmp_path / "plugin.py"]))
        await api.running.start_components()
        await api.apply(deployment("web"))

        (made,) = api.running.server.registry.peek_all(Pod)
        async with api.http.get(f"/api/v1/namespaces/default/pods/{made.metadata.name}/log") as reply:
            assert (made.spec.node_name, await reply.text()) == ("own", "Active\n")


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (None, "cannot read the plugin"),
        ("x = 1", "must define a function `setup"),
        ("\ndef setup(:", "line 2: SyntaxError"),
        ("import no_such_module", "line 1: ModuleNotFoundError"),
        ("def setup(): pass", r"must take \(cluster\)"),
        ("def setup(cluster):\n    cluster.validate('podz')(print)", "line 2: ApiError: .*Did you mean pods?"),
        ("async def setup(cluster):\n    await cluster.snapshot()", "line 2: .*in memory"),
    ],
)
async def test_a_bad_plugin_stops_the_start(tmp_path, source, says):
    if source:
        (tmp_path / "plugin.py").write_text(source)
    async with serving() as api:
        with pytest.raises(SetupError, match=says):
            await plugins.set_up(api.running, plugins.load([tmp_path / "plugin.py"]))
