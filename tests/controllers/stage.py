"""A cluster in virtual time, in which a test can also play the node's part."""

from tests.builders import deployment, pod_spec
from wherry import AsyncCluster
from wherry.api.pods import is_active
from wherry.api.types.core import Pod
from wherry.api.values import Time

UNSERVED = {"schedulerName": "unserved"}  # Such a pod has only the status that the test gives it.


def job(name="work", pod=None, **spec):
    template = {"spec": pod_spec(**{"restartPolicy": "Never"} | (pod or {}))}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": template, **spec}}


def cron_job(schedule, pod=None, **spec):
    spec = {"schedule": schedule, "jobTemplate": {"spec": job(pod=pod)["spec"]}, **spec}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "tick"}, "spec": spec}


def stateful_set(replicas, image="app:1", **spec):
    return deployment("db", replicas, image, kind="StatefulSet", **spec)


def daemon_set(image="app:1", **spec):
    made = deployment("agent", image=image, kind="DaemonSet", **spec)
    del made["spec"]["replicas"]
    return made


def budget(app="web", **spec):
    spec = {"selector": {"matchLabels": {"app": app}}, **spec}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}


class Stage(AsyncCluster):
    @property
    def now(self):
        return str(Time.of(self._plane.tasks.clock.now()))

    async def patch(self, kind, name, document, subresource=""):
        await super().patch(kind, name, document, subresource=subresource, type="merge")
        await self.settle()

    async def end(self, name, code=0, **status):
        ended = {"terminated": {"exitCode": code, "finishedAt": self.now}}
        status |= {"phase": "Failed" if code else "Succeeded", "containerStatuses": [{"name": "app", "state": ended}]}
        await self.patch("pod", name, {"status": status}, "status")

    async def ready(self, name, is_ready=True):
        ready = {"type": "Ready", "status": str(is_ready), "lastTransitionTime": self.now}
        await self.patch("pod", name, {"status": {"phase": "Running", "conditions": [ready]}}, "status")

    async def active(self):
        """The names of the pods that have neither ended nor been deleted."""
        await self.settle()
        return sorted(pod.metadata.name for pod in self._plane.informers[Pod] if is_active(pod))

    async def images(self):
        return [pod["spec"]["containers"][0]["image"] for pod in await self.list("pods")]

    async def status(self, kind, name):
        return (await self.get(kind, name))["status"]

    async def reasons(self, name):
        return {event["reason"] for event in await self.list("events", fields=f"involvedObject.name={name}")}

    def film(self):
        """A list that gains the active pods at each change to any pod."""
        pods, frames = self._plane.informers[Pod], []
        pods.on_change(lambda *_: frames.append(list(filter(is_active, pods))))
        return frames
