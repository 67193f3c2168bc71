import json
import subprocess
import sys
import threading
from datetime import datetime, timedelta

import pytest

from tests.builders import config_map, definition, deployment, names, namespace, widget
from wherry import ApiError, Cluster

APP = """\
# The shop.
apiVersion: v1
kind: ConfigMap
metadata: {name: first}
data:
  greeting: grüß dich
---
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: second
"""


def story(seed):
    with Cluster(nodes=3, virtual_time=True, seed=seed) as cluster:
        cluster.apply(deployment("web", 6, minReadySeconds=20))
        cluster.apply(deployment("api", 4))
        cluster.advance(seconds=30)
        cluster.apply(deployment("web", 5, "app:2", minReadySeconds=20))
        cluster.delete("deployment", "api")
        cluster.advance(seconds=25)
        return [cluster.list(kind) for kind in ("pods", "replicasets", "deployments", "events", "nodes")]


def test_a_seeded_run_repeats_exactly_also_in_another_process():
    script = f"import json, {__name__} as tests; print(json.dumps(tests.story(7)))"
    elsewhere = subprocess.check_output([sys.executable, "-c", script], env={"PYTHONHASHSEED": "12345"})

    assert story(7) == json.loads(elsewhere) != story(8)


def test_virtual_time_stands_still_until_it_is_moved(cluster):
    def now(name):
        return datetime.fromisoformat(cluster.apply(config_map(name))[0]["metadata"]["creationTimestamp"])

    first, second = now("a"), now("b")
    cluster.advance(days=30, minutes=1)
    assert (second - first, now("c") - first) == (timedelta(), timedelta(days=30, minutes=1))


def test_in_real_time_settle_works_and_advance_does_not():
    with Cluster() as cluster:
        cluster.apply(deployment("web", 20))
        cluster.settle()
        assert cluster.get("deployments.apps", "web")["status"]["readyReplicas"] == 20
        with pytest.raises(RuntimeError, match="virtual_time=True"):
            cluster.advance(seconds=1)


def test_clusters_share_nothing_and_leave_nothing():
    threads = set(threading.enumerate())
    with Cluster() as one, Cluster() as two:
        one.apply(config_map("only-here"))
        kubeconfigs = one.kubeconfig, two.kubeconfig
        assert "only-here" not in names(two.list("cm"))

    assert not any(path.exists() for path in kubeconfigs)
    assert set(threading.enumerate()) <= threads
    with pytest.raises(RuntimeError, match="not running"):
        one.list("pods")


def test_a_simulated_cluster_loads_nothing_heavy_and_nothing_of_linux_or_a_cloud():
    script = """if True:
        import sys, wherry
        assert "msgspec" not in sys.modules
        from tests.builders import deployment
        with wherry.Cluster() as cluster:
            cluster.apply(deployment("web"))
            cluster.settle()
        print(*{"aiohttp", "grpclib", "re2", "yaml", "wherry.host", "wherry.api.cel"} & set(sys.modules))
        cloud = ("wherry.cloud", "wherry.controllers.cloud", "wherry.addons.autoscaler", "wherry.assembly.cloud")
        print(*(name for name in sys.modules if name.startswith(cloud)))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize(
    "saved",
    [APP.encode(), APP.encode("utf-8-sig"), APP.encode("utf-16"), APP.replace("\n", "\r\n").encode()],
    ids=["plain", "byte-order mark", "UTF-16", "CRLF"],
)
def test_a_folder_of_files_as_people_save_them(cluster, tmp_path, saved):
    (tmp_path / "app.yaml").write_bytes(saved)
    (tmp_path / "more.json").write_text(json.dumps(config_map("third", {"face": "😀"}), indent="\t"))
    (tmp_path / "README.md").write_text("Not a manifest.")

    assert names(cluster.apply(tmp_path)) == ["first", "second", "third"]
    assert [cluster.get("cm", name)["data"] for name in ("first", "third")] == [
        {"greeting": "grüß dich"},
        {"face": "😀"},
    ]


@pytest.mark.parametrize(
    ("right", "wrong", "says"),
    [
        ("name: second", "name: second\n      lables: {}", "document 2, line 16: metadata.lables is not .* labels?"),
        ("grüß dich", "no", "document 1, line 5: .*Put it in quotes"),
        ("  greeting", "\tgreeting", "line 6: a tab"),
        ("data:", "data: {}\ndata:", 'line 6: key "data" already set'),
        ("    metadata:\n      name: second\n", "", "document 2, line 11: metadata.name is missing"),
    ],
)
def test_a_bad_file_is_named_and_nothing_of_it_is_applied(cluster, tmp_path, right, wrong, says):
    (tmp_path / "app.yaml").write_text(APP.replace(right, wrong))

    with pytest.raises(ApiError, match=f"app.yaml, {says}"):
        cluster.apply(tmp_path / "app.yaml")
    assert "first" not in names(cluster.list("cm"))


def test_foundations_are_laid_first_wherever_they_stand(cluster):
    applied = cluster.apply([widget("w", namespace="shop"), definition(), namespace("shop")])

    assert names(applied) == ["w", "widgets.example.com", "shop"]


def test_refusals_have_a_code_a_reason_and_a_hint(cluster):
    with pytest.raises(ApiError, match='pods "absent" not found') as refusal:
        cluster.get("Pod", "absent")
    assert (refusal.value.code, refusal.value.reason) == (404, "NotFound")
    with pytest.raises(ApiError, match=r"Did you mean deployments?\?"):
        cluster.list("deploymnets")
    with pytest.raises(ApiError, match="apiVersion of Deployment is apps/v1"):
        cluster.apply(deployment("web") | {"apiVersion": "extensions/v1beta1"})
