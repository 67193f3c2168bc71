import subprocess
import sys
import threading

import pytest

from tests.builders import condition, config_map, deployment, names, pod, resource
from tests.controllers.stage import job
from wherry import AsyncCluster, Cluster


def state(cluster, name="p"):
    return cluster.get("pod", name)["status"]["containerStatuses"][0]


def test_a_program_reads_its_environment_and_its_changing_files(cluster):
    @cluster.simulate(image="shop/worker:*")
    def worker(container):
        while True:
            container.log(*container.args, container.env["IP"], container.files["/etc/app/mode"])
            container.sleep(60)

    made = pod("p", image="shop/worker:2", volumes=[{"name": "config", "configMap": {"name": "app"}}])
    made["spec"]["containers"][0] |= {
        "args": ["$(WHO)"],
        "env": [
            {"name": "WHO", "value": "me"},
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        ],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
    }
    cluster.apply([config_map("app", {"mode": "slow"}), made])
    cluster.apply(config_map("app", {"mode": "fast"}))
    cluster.advance(minutes=1)

    address = cluster.get("pod", "p")["status"]["podIP"]
    assert cluster.logs("p") == f"me {address} slow\nme {address} fast\n"


def test_a_program_turns_ready_crashes_and_backs_off(cluster):
    cluster.apply(pod("p"))  # The program takes over what already runs.

    @cluster.simulate("app:1")
    def leaks(container):
        container.log("run", container.restart_count)
        container.sleep(30)
        container.ready()
        container.sleep(30)
        container.exit(137, "OOMKilled")

    assert not state(cluster)["ready"]
    cluster.advance(seconds=31)
    assert state(cluster)["ready"]
    cluster.advance(seconds=90)

    status = state(cluster)
    assert (status["state"]["waiting"]["reason"], status["restartCount"]) == ("CrashLoopBackOff", 1)
    assert status["lastState"]["terminated"].items() >= {"exitCode": 137, "reason": "OOMKilled"}.items()
    cluster.advance(seconds=10)
    assert (cluster.logs("p", previous=True), cluster.logs("p")) == ("run 1\n", "run 2\n")


@pytest.mark.parametrize(
    ("program", "outcome"),
    [(lambda _: None, "Complete"), (lambda _: 3, "Failed"), (lambda _: sys.exit("no"), "Failed")],
)
def test_the_end_of_a_program_decides_its_job(cluster, program, outcome):
    cluster.simulate("app:*")(program)
    cluster.apply(job(backoffLimit=0))
    assert condition(cluster.get("job", "work"), outcome)["status"] == "True"


def test_an_exception_crashes_the_container_and_reaches_the_test_once(cluster):
    cluster.simulate("app:1")(lambda container: container.env["MISSING"])

    with pytest.raises(KeyError, match="MISSING"):
        (cluster.apply(pod("p")), cluster.settle())
    cluster.advance(minutes=5)
    assert "KeyError: 'MISSING'" in cluster.logs("p")
    assert state(cluster)["lastState"]["terminated"]["exitCode"] == 1


async def test_usage_drives_an_autoscaler():
    async with AsyncCluster(virtual_time=True) as cluster:

        @cluster.simulate("app:1")
        async def shares_the_load(container):
            container.ready()
            while True:
                container.use(cpu=2 / len(await cluster.list("pods")), memory="64Mi")
                await container.sleep(10)

        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
        spec = {"scaleTargetRef": target, "maxReplicas": 9, "targetCPUUtilizationPercentage": 50}
        await cluster.apply(
            [
                deployment("web", pod={"cpu": "1"}),
                resource("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec=spec),
            ]
        )
        await cluster.advance(minutes=10)

        assert len(await cluster.list("pods")) == 4
        assert (await cluster.list("nodes.metrics.k8s.io"))[0]["usage"] == {"cpu": "2", "memory": "256Mi"}


def test_programs_begin_again_after_a_restore_and_leave_no_thread(kubectl, tmp_path):
    threads, ends = set(threading.enumerate()), []
    with Cluster(virtual_time=True) as cluster:

        @cluster.simulate("app:1")
        def ticks(container):
            container.ready()
            try:
                for tick in range(3):
                    container.log(tick)
                    container.sleep(10)
            finally:
                ends.append(container.pod["metadata"]["name"])

        cluster.apply([pod("p", restartPolicy="Never"), pod("q")])
        before = cluster.snapshot()
        cluster.advance(seconds=15)
        cluster.restore(before)
        assert state(cluster)["ready"]
        cluster.delete("pod", "q")

        command = [kubectl, "--kubeconfig", cluster.kubeconfig, "--cache-dir", tmp_path, "logs", "-f", "p"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
            assert follower.stdout.readline() == b"0\n"
            cluster.advance(seconds=30)
            assert follower.stdout.read() == b"1\n2\n"
        assert names(cluster.list("pods", fields="status.phase=Succeeded")) == ["p"]
        cluster.apply(pod("r"))
        cluster.settle()

    assert sorted(ends) == ["p", "p", "q", "q", "r"]
    assert set(threading.enumerate()) <= threads
