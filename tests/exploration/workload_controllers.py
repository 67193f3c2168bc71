"""A scenario for each of wherry's own workload controllers.

`python -m tests.exploration.workload_controllers [KIND…]` explores each in full.
"""

import sys

import wherry
from tests.builders import claim, deployment, pod_spec, resource

NEW_IMAGE = {"spec": {"template": {"spec": pod_spec("app:2")}}}
JOB = {"completions": 3, "parallelism": 2, "template": {"spec": pod_spec(restartPolicy="Never")}}


def scale_and_roll_out(kind, **spec):
    def scenario(cluster):
        cluster.apply(deployment("web", 2, kind=kind, **spec))
        cluster.patch(kind, "web", {"spec": {"replicas": 1}})
        cluster.patch(kind, "web", {"spec": {"replicas": 2}})
        if kind != "ReplicaSet":  # It replaces no pod, so its images rightly depend on the order of the steps.
            cluster.patch(kind, "web", NEW_IMAGE)
        cluster.delete(kind, "web")

    return scenario


def daemon_set(cluster):
    manifest = deployment("web", kind="DaemonSet")
    del manifest["spec"]["replicas"]
    cluster.apply(manifest)
    cluster.patch("daemonset", "web", NEW_IMAGE)
    cluster.add_node()
    cluster.delete("daemonset", "web")


def job(cluster):
    cluster.apply(resource("batch/v1", "Job", "work", spec=JOB | {"suspend": True}))
    cluster.patch("job", "work", {"spec": {"suspend": False}})
    cluster.advance(minutes=1)
    cluster.delete("job", "work")


def cron_job(cluster):
    spec = {"schedule": "@hourly", "successfulJobsHistoryLimit": 1, "jobTemplate": {"spec": JOB}}
    cluster.apply(resource("batch/v1", "CronJob", "work", spec=spec))
    cluster.advance(minutes=150)
    cluster.delete("cronjob", "work")


CLAIMS = [{key: claim("data")[key] for key in ("metadata", "spec")}]
# A retained claim would rightly show whether the controller ever saw the larger size.
RETENTION = {"whenScaled": "Delete", "whenDeleted": "Delete"}
WITH_CLAIMS = {"volumeClaimTemplates": CLAIMS, "persistentVolumeClaimRetentionPolicy": RETENTION}
SCENARIOS = {
    "Deployment": (scale_and_roll_out("Deployment"), ["deployment-controller"]),
    "ReplicaSet": (scale_and_roll_out("ReplicaSet"), ["replicaset-controller"]),
    "StatefulSet": (scale_and_roll_out("StatefulSet", **WITH_CLAIMS), ["statefulset-controller"]),
    "DaemonSet": (daemon_set, ["daemon-set-controller"]),
    "Job": (job, ["job-controller"]),
    "CronJob": (cron_job, ["cronjob-controller"]),
}


def main(kinds):
    failures = 0
    for kind in kinds or SCENARIOS:
        scenario, controllers = SCENARIOS[kind]
        report = wherry.explore(scenario, controllers=controllers, nodes=2, budget=400)
        print(f"{kind}: {report}", flush=True)
        failures += len(report.failures)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
