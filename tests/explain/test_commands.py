"""`wherry why` and `wherry history`, over HTTPS."""

import json

import pytest

from tests.builders import config_map, deployment, namespace, pod, resource, service
from tests.readers import reader
from wherry.cli import main


@pytest.fixture
def wherry(cluster, capsys, monkeypatch):
    """Gives the output, or the complaint."""
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))

    def run(line, *more, status=0):
        cluster.settle()
        assert main([*line.split(), *map(str, more)]) == status
        said = capsys.readouterr()
        return said.err if status else said.out

    return run


def needing(key):
    source = {"secretKeyRef": {"name": "db", "key": key}}
    return pod(
        "web",
        {"app": "web"},
        containers=[{"name": "app", "image": "app:1", "env": [{"name": "KEY", "valueFrom": source}]}],
    )


SECRET = resource("v1", "Secret", "db", stringData={"private-key-name": "hunter2"})


def test_both_answer_as_text_or_json(cluster, wherry):
    cluster.apply(deployment("web", pod={"cpu": "100"}))

    assert wherry("why deploy/web") == f"{cluster.why('deployment', 'web')}\n"
    assert wherry("history deployments.apps web") == f"{cluster.history('deployment', 'web')}\n"
    assert "unavailableReplicas" in wherry("history deploy/web --all")
    answer = json.loads(wherry("why deploy/web --output json"))
    assert (answer["healthy"], answer["rootCauses"][0]["reason"]) == (False, "Unschedulable")
    assert json.loads(wherry("history deploy/web -o json"))["changes"][0]["action"] == "created"


def test_the_namespace_is_the_flags_or_else_the_contexts(cluster, wherry, tmp_path):
    cluster.apply([namespace("shop"), config_map("c", namespace="shop")])
    in_shop = tmp_path / "config"
    in_shop.write_text(cluster.kubeconfig.read_text().replace("context:\n    ", "context:\n    namespace: shop\n    "))

    assert "shop/c is healthy" in wherry("why cm/c -n shop")
    assert "shop/c is healthy" in wherry("why cm/c --kubeconfig", in_shop)
    assert "not found" in wherry("why cm/c", status=1)
    assert "Node node-1 is healthy" in wherry("why node/node-1 -n shop")


def test_what_the_caller_may_not_read_is_called_unreadable(cluster, wherry):
    cluster.apply([SECRET, needing("other"), pod("large", cpu="100"), service("web")])
    ann = reader(cluster, "pods")

    assert "private-key-name" in wherry("why pod/web")
    text = wherry("why pod/web --kubeconfig", ann)
    assert "couldn't find key other" in text
    assert "Unreadable: Secret default/db (forbidden" in text
    assert "private-key-name" not in text

    text = wherry("why pod/large --kubeconfig", ann)
    assert "3 Insufficient cpu" in text
    assert "Unreadable: nodes" in text
    assert "node-1" not in text

    assert "by ann" not in wherry("history pod/web --kubeconfig", ann)
    for line in ("why secret/db", "history secret/db", "history secret/none", "why service/web"):
        assert "forbidden" in wherry(f"{line} --kubeconfig", ann, status=1)


def test_a_crash_shows_the_end_of_its_log_without_the_pods_secrets(cluster, wherry):
    @cluster.simulate(image="app:1")
    async def crash(container):
        container.log(f"\x1b[31mlogin with {container.env['KEY']} refused")
        return 1

    cluster.apply([SECRET, needing("private-key-name")])

    assert "\n  Log: login with (hidden) refused\n" in wherry("why pod/web")
    assert "refused" not in wherry("why pod/web --kubeconfig", reader(cluster, "pods"))


def test_times_are_by_the_clusters_clock(cluster, wherry):
    cluster.apply(config_map("c", finalizers=["example.com/keep"]))
    cluster.delete("configmap", "c")
    cluster.advance(minutes=3)

    assert "Terminating for 3 minutes" in wherry("why cm/c")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("why pod", "KIND/NAME"),
        ("why deploymnt/web", "Did you mean deployment?"),
        ("history pod/web --kubeconfig /nowhere", "/nowhere cannot be read"),
        ("dashboard --port 70000", "between 0 and 65535"),
    ],
)
def test_bad_input_gets_one_line(wherry, line, complaint):
    (said,) = wherry(line, status=1).splitlines()

    assert complaint in said
