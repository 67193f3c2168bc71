import threading
import traceback
import urllib.request

import pytest

from tests.builders import condition, config_map, definition, deployment, names, nodes_of, owner, pod, widget
from wherry import ApiError, AsyncCluster, Cluster
from wherry.pki.kubeconfig import Kubeconfig


def test_a_mutator_changes_what_controllers_make_and_the_built_in_plugins_see_it(cluster):
    @cluster.mutate("pods", operations="create")
    def add_sidecar(pod):
        pod["spec"]["containers"].append({"name": "proxy", "image": cluster.get("cm", "mesh")["data"]["image"]})

    cluster.apply([config_map("mesh", {"image": "proxy:3"}), deployment("web")])

    (made,) = cluster.list("pods")
    proxy = made["spec"]["containers"][1]
    assert (proxy["image"], len(proxy["volumeMounts"]), made["status"]["phase"]) == ("proxy:3", 1, "Running")


def test_a_validator_refuses_with_its_reason(cluster):
    @cluster.validate("cm", operations=["update", "delete"])
    def frozen(new, old, user, operation):
        return old["data"].get("frozen") and f"{user} may not {operation} it"

    @cluster.validate("deployments/scale")
    def at_most_five(scale):
        return scale["spec"]["replicas"] <= 5

    cluster.apply([config_map("a", {"frozen": "yes"}), deployment("web")])
    with pytest.raises(ApiError, match="frozen refused it: wherry-admin may not delete it") as refusal:
        cluster.delete("cm", "a")
    assert (refusal.value.code, refusal.value.reason) == (403, "Forbidden")
    with pytest.raises(ApiError, match="at_most_five refused it"):
        cluster.patch("deploy", "web", {"spec": {"replicas": 6}}, subresource="scale")


def test_slips_are_named_when_a_function_is_added(cluster):
    with pytest.raises(ApiError, match=r"Did you mean deployments?\?"):
        cluster.controller("deploymnets")(lambda obj: None)
    with pytest.raises(TypeError, match=r"must take \(obj\), and may take any of: old"):
        cluster.validate("pods")(lambda pod, previous: None)
    with pytest.raises(TypeError, match="told what it is about"):
        cluster.mutate(lambda pod: None)
    with pytest.raises(ValueError, match="no subresource 'scale'"):
        cluster.mutate("pods/scale")(lambda pod: None)


@pytest.mark.parametrize("through", [pod("mine"), deployment("web")], ids=["the test's write", "a controller's"])
@pytest.mark.parametrize("hook", ["mutate", "validate"])
def test_an_exception_fails_closed_and_reaches_the_test(cluster, hook, through):
    @getattr(cluster, hook)("pods")
    def broken(pod):
        return pod["spec"]["no such key"]

    with pytest.raises(KeyError) as failure:
        (cluster.apply(through), cluster.settle())

    assert 'pod["spec"]["no such key"]' in "".join(traceback.format_exception(failure.value))
    assert cluster.list("pods") == []


def test_a_mutator_cannot_add_an_unknown_field_or_call_itself_for_ever(cluster):
    cluster.mutate("pods")(lambda pod: pod | {"spek": {}})
    cluster.validate("cm")(lambda made: cluster.create(config_map(made["metadata"]["name"] + "x")))

    with pytest.raises(ValueError, match='unknown field "spek"'):
        cluster.create(pod("a"))
    with pytest.raises(RecursionError):
        cluster.create(config_map("a"))


def test_an_exception_that_no_call_has_raised_is_raised_at_the_end():
    called = threading.Event()

    def broken(_):
        called.set()
        raise ZeroDivisionError

    def story():
        with Cluster() as cluster:
            cluster.controller("nodes")(broken)
            called.wait()
            called.clear()
            called.wait()  # The second try.

    with pytest.raises(ZeroDivisionError):
        story()


def test_an_exception_cuts_a_wait_short():
    with Cluster() as cluster:
        cluster.controller("nodes")(lambda node: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cluster.wait("cm", "never", timeout=3600)


def operate(cluster):
    @cluster.controller("widgets.example.com", owns="deployments")
    def reconcile(widget):
        wanted = deployment(widget["metadata"]["name"], widget["spec"]["size"])
        wanted["metadata"]["ownerReferences"] = [owner(widget)]
        cluster.apply(wanted)

    @cluster.mutate("pods")
    def stamp(pod):
        pod["metadata"]["labels"].setdefault("among", str(len(cluster.list("pods"))))


def test_a_controller_keeps_what_it_owns_through_faults_and_a_restore(cluster):
    operate(cluster)
    before = cluster.snapshot()
    for _ in range(2):
        with cluster.fail("create", "deployments", code=503, times=3):
            cluster.apply([definition(), widget("w", {"size": 2})])
            cluster.advance(seconds=1)
        cluster.delete("deploy", "w")
        assert len(nodes_of(cluster, "w")) == 2
        cluster.restore(before)
        assert cluster.list("pods") == []


def test_a_run_with_functions_repeats_exactly():
    def story():
        cluster = Cluster(nodes=3, virtual_time=True, seed=3, apply=definition())
        operate(cluster)
        with cluster:
            cluster.apply([widget(name, {"size": 4}) for name in "abc"])
            return cluster.list("pods"), cluster.list("events")

    assert story() == story()


def test_a_controller_is_called_again_when_it_asks(cluster):
    calls = []

    @cluster.controller("nodes")
    def hourly(node):
        calls.append(cluster.now)
        return 3600

    cluster.advance(hours=5)
    assert len(calls) == 3 * 6


@pytest.mark.waits
def test_a_function_may_use_a_client_of_its_own_but_not_settle(cluster):
    config = Kubeconfig.read(cluster.kubeconfig)

    @cluster.validate("cm")
    def asks_over_http(_):
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=config.tls())
        )
        with opener.open(f"{config.server}/healthz") as reply:
            return reply.read().decode()

    cluster.validate("pods")(lambda _: cluster.settle())
    with pytest.raises(ApiError, match="refused it: ok"):
        cluster.create(config_map("a"))
    with pytest.raises(RuntimeError, match="wait for itself"):
        cluster.create(pod("a"))


async def test_settle_names_the_writers_that_fight():
    async with AsyncCluster(apply=config_map("flag")) as cluster:

        @cluster.controller("cm")
        async def raiser(_):
            await cluster.apply(config_map("flag", {"is": "up"}))

        @cluster.controller("cm")
        async def lowerer(_):
            await cluster.apply(config_map("flag", {"is": "down"}))

        with pytest.raises(TimeoutError, match="fighting") as fight:
            await cluster.settle()

    for writer in ("raiser", "lowerer"):
        fight.match(rf"{writer} made \d+, to ConfigMap default/flag")


@pytest.mark.parametrize(
    ("kind", "move"),
    [
        ("deployments", lambda cluster, _: [cluster.patch("deploy", "web", {"spec": {"replicas": n}}) for n in (2, 1)]),
        ("pods", lambda cluster, pod: cluster.delete("pod", pod["metadata"]["name"])),
    ],
    ids=["over replicas", "with a ReplicaSet"],
)
def test_a_fight_that_makes_ever_new_pods_is_seen_too(kind, move):
    with Cluster(apply=deployment("web")) as cluster:

        @cluster.controller(kind)
        def meddler(obj):
            move(cluster, obj)

        with pytest.raises(TimeoutError, match=r"(?s)fighting.*meddler made.*-controller made"):
            cluster.settle()


def test_filters_rule_nodes_out_and_scores_rank_the_rest(cluster):
    @cluster.filter
    def not_in_repair(pod, node):
        return "repair" not in node["metadata"].get("annotations", {})

    @cluster.score
    def highest_number(pod, node):
        return int(node["metadata"]["name"][-1])

    cluster.patch("node", "node-3", {"metadata": {"annotations": {"repair": "fan"}}})
    cluster.apply(deployment("web", 5, pod={"cpu": "15"}))
    assert nodes_of(cluster, "web") == [None, "node-1", "node-1", "node-2", "node-2"]
    (pending,) = cluster.list("pods", fields="status.phase=Pending")
    assert "1 node(s) were ruled out by not_in_repair" in condition(pending, "PodScheduled")["message"]

    cluster.patch("node", "node-3", {"metadata": {"annotations": {"repair": None}}})
    cluster.apply(deployment("small", 3))
    assert {*nodes_of(cluster, "small"), nodes_of(cluster, "web")[-1]} == {"node-3"}


def test_a_score_that_fails_places_nothing(cluster):
    cluster.score(lambda pod, node: "high")
    with pytest.raises(TypeError, match="a score is a number"):
        (cluster.apply(pod("a")), cluster.settle())
    assert names(cluster.list("pods", fields="spec.nodeName=")) == ["a"]
