"""`Cluster.image`, and what else befalls a simulated pod. The contract suite holds these against a real node."""

import pytest

from tests.builders import condition, deployment, names, nodes_of, pod, resource
from tests.controllers.stage import job
from wherry import AsyncCluster, Cluster


def status(cluster, name="p"):
    return cluster.get("pod", name)["status"]["containerStatuses"][0]


def reason(cluster):
    ((state, details),) = status(cluster)["state"].items()
    return details.get("reason", state)


def test_a_pull_fails_until_the_image_is_mended(cluster):
    cluster.image("app:*", pull_error="not found")
    cluster.apply(pod("p"))
    assert reason(cluster) == "ErrImagePull"
    cluster.advance(seconds=5)
    assert reason(cluster) == "ImagePullBackOff"
    assert "not found" in status(cluster)["state"]["waiting"]["message"]

    cluster.image("app:*")
    cluster.advance(seconds=5)
    assert reason(cluster) == "running"


def test_a_container_starts_slowly_runs_for_its_time_and_backs_off(cluster):
    cluster.image("app:*", starts_in=30, runs_for=60, exits=1)
    cluster.apply(pod("p"))
    cluster.advance(seconds=29)
    assert reason(cluster) == "ContainerCreating"
    cluster.advance(seconds=1)
    assert status(cluster)["ready"]
    cluster.advance(seconds=60)
    assert reason(cluster) == "Error"

    cluster.advance(seconds=40)
    before = cluster.snapshot()
    for _ in range(2):
        cluster.advance(seconds=50)
        assert (reason(cluster), status(cluster)["restartCount"]) == ("CrashLoopBackOff", 1)
        cluster.restore(before)


def test_a_pod_that_is_still_starting_goes_at_once(cluster):
    cluster.image("app:*", starts_in=30)
    cluster.apply(pod("p"))
    cluster.delete("pod", "p")
    assert cluster.list("pods") == []


@pytest.mark.parametrize(("grace", "seconds", "code"), [(30, 25, 0), (10, 10, 137), (3, 5, 137)])
def test_a_pod_terminates_for_its_hook_and_its_stop_within_its_grace_period(cluster, grace, seconds, code):
    main = {"name": "app", "image": "app:1", "lifecycle": {"preStop": {"sleep": {"seconds": min(grace, 5)}}}}
    made = pod("p", containers=[main], terminationGracePeriodSeconds=grace)
    made["metadata"]["finalizers"] = ["example.com/keep"]
    cluster.apply(made)
    cluster.image("app:*", stops_in=20)  # It holds for what already runs.
    cluster.delete("pod", "p")
    cluster.advance(seconds=seconds - 1)
    assert reason(cluster) == "running"
    cluster.advance(seconds=1)
    assert status(cluster)["state"]["terminated"]["exitCode"] == code


def test_a_life_cycle_decides_a_job_and_bounds_a_program(cluster):
    cluster.image("app:*", runs_for=60)
    cluster.simulate("app:*")(lambda container: container.log("working"))
    cluster.apply(job())
    cluster.advance(seconds=59)
    assert not condition(cluster.get("job", "work"), "Complete")
    cluster.advance(seconds=1)
    assert condition(cluster.get("job", "work"), "Complete")
    assert cluster.logs(*names(cluster.list("pods"))) == "working\n"


async def test_image_can_be_awaited_and_can_come_before_the_start():
    cluster = AsyncCluster(virtual_time=True, seed=1, apply=pod("p", restartPolicy="Never"))
    cluster.image("app:*", exits=2)
    async with cluster:
        await cluster.image("other:*", exits=3)
        await cluster.apply(pod("q", image="other:1", restartPolicy="Never"))
        ends = [each["status"]["containerStatuses"][0]["state"]["terminated"] for each in await cluster.list("pods")]
        assert [end["exitCode"] for end in ends] == [2, 3]


@pytest.mark.parametrize(
    "wrong", [{"starts_in": -1}, {"runs_for": "1m"}, {"stops_in": float("nan")}, {"exits": 256}, {"pull_error": True}]
)
def test_a_life_cycle_that_makes_no_sense_is_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Cluster().image("app:*", **wrong)


def test_a_pattern_that_matched_nothing_is_reported(caplog):
    def run():
        with Cluster(apply=pod("p")) as cluster:
            cluster.image("app:*")
            cluster.simulate("ap:*")(print)

    with pytest.warns(UserWarning, match=r"pattern 'ap:\*' matched no container. The images were: app:1"):
        run()
    run()  # Here warnings are errors.
    assert "'ap:*' matched no container" in caplog.text


def test_a_drain_keeps_to_a_budget_and_spares_daemons():
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    daemons = deployment("agent", kind="DaemonSet", image="agent:1")
    del daemons["spec"]["replicas"]
    with Cluster(virtual_time=True, apply=[deployment("web", 2), daemons]) as cluster:
        cluster.apply(resource("policy/v1", "PodDisruptionBudget", "web", spec=budget))
        with pytest.raises(TimeoutError, match=r"(?s)Pod default/web-.*disruption budget"):
            cluster.node("node-1").drain(timeout=0.1)

        cluster.add_node()
        cluster.node("node-1").drain()
        assert (nodes_of(cluster, "web"), nodes_of(cluster, "agent")) == (["node-2"] * 2, ["node-1", "node-2"])
        cluster.node("node-1").uncordon()
        assert "unschedulable" not in cluster.get("node", "node-1")["spec"]


def test_a_node_under_pressure_evicts_the_greediest_first_and_recovers_slowly():
    with Cluster(virtual_time=True, seed=1) as cluster:
        cluster.simulate("app:1")(lambda c: c.use(memory="1Gi" if c.pod["metadata"]["name"] == "greedy" else "1Mi"))
        cluster.apply([pod("a"), pod("greedy"), pod("z")])

        cluster.node("node-1").pressure("memory")
        (evicted,) = cluster.list("pods", fields="status.phase=Failed")
        assert (evicted["metadata"]["name"], evicted["status"]["reason"]) == ("greedy", "Evicted")
        assert cluster.get("node", "node-1")["spec"]["taints"][0]["key"] == "node.kubernetes.io/memory-pressure"
        cluster.advance(seconds=10)
        cluster.node("node-1").pressure()

        cluster.advance(minutes=4)
        assert condition(cluster.get("node", "node-1"), "MemoryPressure")["status"] == "True"
        cluster.advance(minutes=2)
        assert "taints" not in cluster.get("node", "node-1")["spec"]
        assert len(cluster.list("pods", fields="status.phase=Running")) == 1
        with pytest.raises(ValueError, match="memory, disk, pid"):
            cluster.node("node-1").pressure("cpu")
