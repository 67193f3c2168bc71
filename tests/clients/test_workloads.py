import asyncio
import json

import pytest

from tests.builders import deployment, names
from tests.controllers.metering import TRUST, metering
from tests.controllers.stage import budget, cron_job, daemon_set, stateful_set


def pods(cluster):
    cluster.settle()
    return cluster.list("pods", "default")


def images(cluster):
    return [pod["spec"]["containers"][0]["image"] for pod in pods(cluster)]


@pytest.mark.parametrize(
    "workload", [deployment("web", 2), stateful_set(2), daemon_set()], ids=lambda each: each["kind"]
)
def test_rollout_status_history_undo_and_restart(cluster, run, workload):
    it = f"{workload['kind']}/{workload['metadata']['name']}"
    run("kubectl apply -f -", input=json.dumps(workload))
    run(f"kubectl rollout status {it}")
    run(f"kubectl set image {it} app=app:2")
    run(f"kubectl rollout status {it}")
    assert images(cluster) == ["app:2"] * 2
    assert "app:1" in run(f"kubectl rollout history {it} --revision 1")
    assert "skipped rollback" in run(f"kubectl rollout undo {it} --to-revision 2")

    assert "rolled back" in run(f"kubectl rollout undo {it}")
    assert images(cluster) == ["app:1"] * 2
    assert [word for word in run(f"kubectl rollout history {it}").split() if word.isdecimal()] == ["2", "3"]

    before = {pod["metadata"]["uid"] for pod in pods(cluster)}
    run(f"kubectl rollout restart {it}")
    run(f"kubectl rollout status {it}")
    assert [pod["metadata"]["uid"] in before for pod in pods(cluster)] == [False, False]


def test_rollout_pause_and_resume(cluster, run):
    cluster.apply(deployment("web"))
    run("kubectl rollout pause deployment/web")
    run("kubectl set image deployment/web app=app:2")
    assert images(cluster) == ["app:1"]

    run("kubectl rollout resume deployment/web")
    assert images(cluster) == ["app:2"]


def test_scale(cluster, run):
    cluster.apply([deployment("web"), stateful_set(1)])
    run("kubectl scale deployment/web statefulset/db --current-replicas 1 --replicas 3")

    assert [name.split("-")[0] for name in names(pods(cluster))] == ["db"] * 3 + ["web"] * 3


async def test_autoscale(cluster, run):
    async with metering(cluster.get(*TRUST)) as (meter, manifests):

        def story():
            cluster.apply([*manifests, deployment("web", pod={"cpu": "100m"})])
            meter.values = dict.fromkeys(names(pods(cluster)), "150m")
            run("kubectl autoscale deployment web --cpu 50% --max 5")
            assert len(pods(cluster)) == 3
            assert "cpu: 150%/50%" in run("kubectl get hpa")

        await asyncio.to_thread(story)  # The meter needs this loop meanwhile.


def test_drain_respects_a_budget_and_passes_over_daemons(cluster, run):
    cluster.apply([deployment("web", 2), daemon_set(), budget(minAvailable=2)])
    cluster.settle()
    node = cluster.list("pods", labels="app=web")[0]["spec"]["nodeName"]
    assert "disruption budget" in run(f"kubectl drain {node} --ignore-daemonsets --timeout 1s", status=1)

    cluster.apply(budget(minAvailable=0))
    assert "drained" in run(f"kubectl drain {node} --ignore-daemonsets")
    assert [pod["metadata"]["labels"]["app"] for pod in pods(cluster) if pod["spec"]["nodeName"] == node] == ["agent"]
    assert cluster.get("pdb", "web")["status"]["currentHealthy"] == 2


def test_create_job_from_a_cron_job(cluster, run):
    cluster.apply(cron_job("0 0 30 2 *"))
    run("kubectl create job now --from cronjob/tick")
    run("kubectl wait job/now --for condition=Complete")

    assert [pod["status"]["phase"] for pod in pods(cluster)] == ["Succeeded"]
    assert cluster.get("cronjob", "tick")["status"].keys() == {"lastSuccessfulTime"}
