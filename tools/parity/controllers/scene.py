"""The actions of a sequence, as a user and a kubelet would carry them out on one control plane."""

import secrets
import time
from collections.abc import Callable
from copy import deepcopy

from tools.parity.controllers.plane import RESOURCES, SEQUENCE, WORKLOADS, Contents, Plane, ready_node, timestamp
from tools.parity.controllers.sequences import Changes
from tools.parity.controllers.views import LONG_AGO, NUDGE, View, node_of
from tools.parity.player import Player
from tools.parity.server import Reply
from tools.parity.trees import Json, canonical, overlay, select

_POOL = "parity/pool"


def _is_terminating(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _has_ended(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def _is_active(pod: Json) -> bool:
    return not _is_terminating(pod) and not _has_ended(pod)


def _is_ready(pod: Json) -> bool:
    return _is_active(pod) and select(pod, "status.conditions.type=Ready.status") == ["True"]


def _is_waiting(pod: Json) -> bool:
    return _is_active(pod) and not _is_ready(pod)


def _readiness(status: str, since: str = LONG_AGO) -> Json:
    """What happened long ago starts no back-off, so that a sequence need not wait for one."""
    return {"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": since}]}


def _container(**status: Json) -> Json:
    return {
        "containerStatuses": [{"name": "c", "image": "app", "imageID": "", "ready": False, "restartCount": 0, **status}]
    }


def _ended(code: int) -> Json:
    state = {"terminated": {"exitCode": code, "finishedAt": LONG_AGO}}
    return {"phase": "Failed" if code else "Succeeded", **_readiness("False"), **_container(state=state)}


class Scene:
    """An action on a pod takes a number, which picks among the pods that it applies to. With none, it does nothing."""

    def __init__(self, plane: Plane, kind: str) -> None:
        self._plane, self._kind, self._player = plane, kind, Player(plane.server)
        self._namespace: str = self._player.expand("$ns")
        self.contents = plane.namespaces[self._namespace] = Contents()
        self.writes: list[tuple[str, Reply]] = []  # Of the present action, each with its kind.
        self.has_had_quota = False
        self._misses = 0

    @property
    def is_caught_up(self) -> bool:
        has_had_a_turn = self._plane.probed_at[-1] > self.contents.changed_at
        return has_had_a_turn and all(self._plane.shows(kind, reply) for kind, reply in self.writes)

    @property
    def has_had_many_turns(self) -> bool:
        return self._plane.probed_at[0] > self.contents.changed_at

    async def _write(self, verb: str, kind: str, suffix: str = "", body: Json = None) -> Reply:
        reply = await self._plane.send(verb, kind, self._namespace, suffix, body)
        self.writes.append((kind, reply))
        self.contents.changed_at = time.monotonic()
        return reply

    def _new(self, kind: str, changes: Changes) -> Json:
        resource = RESOURCES[kind]
        return overlay(self._player.expand(resource.object), deepcopy(changes), resource.shorthands, null_deletes=True)

    def _node(self, number: int) -> str:
        return f"{self._namespace}-{number}"

    async def set_up(self, _: None) -> None:
        await self._player.create_namespace()
        for number in range(3 if self._kind == "ds" else 1):
            labels = dict.fromkeys((SEQUENCE, _POOL), self._namespace)
            await self._write(
                "POST",
                "node",
                body=self._new("node", {"name": self._node(number), "labels": labels, "spec": {}, **ready_node()}),
            )

    async def tear_down(self) -> None:
        """The namespace stays, since emptying it would keep upstream busy."""
        del self._plane.namespaces[self._namespace]
        await self._write("DELETE", self._kind, "/x?propagationPolicy=Background")
        for kind in ("rs", "pod", "pdb", "quota", "pvc"):
            if self.contents.objects[kind]:
                await self._write("DELETE", kind, "?gracePeriodSeconds=0")
        for name in self.contents.objects["node"]:
            await self._write("DELETE", "node", f"/{name}")

    async def nudge(self) -> None:
        """Wake the controllers that a quota has refused, where they would wait for a retry."""
        for kind in WORKLOADS if self.has_had_quota else ():
            for name in list(self.contents.objects[kind]):
                patch = {"metadata": {"labels": {NUDGE: secrets.token_hex(4)}}}
                await self._plane.send("MERGE", kind, self._namespace, f"/{name}", patch)

    async def create(self, changes: Changes) -> None:
        # A Job's pods are bound from the start, since upstream takes up to 20 seconds to end one that is not.
        placing = {
            "ds": {"pod.nodeSelector": {_POOL: self._namespace}},
            "job": {"pod.nodeName": self._node(0)},
            "cronjob": {
                "spec.jobTemplate.spec.template.spec.nodeName": self._node(0),
                "spec.jobTemplate.spec.backoffLimit": 0,
            },
        }
        await self._write("POST", self._kind, body=self._new(self._kind, changes | placing.get(self._kind, {})))

    async def edit(self, changes: Changes) -> None:
        patch = overlay({}, deepcopy(changes), RESOURCES[self._kind].shorthands, null_deletes=False)
        await self._write("STRATEGIC", self._kind, "/x", patch)

    async def remove(self, propagation: str) -> None:
        await self._write("DELETE", self._kind, f"/x?propagationPolicy={propagation}")

    async def quota(self, hard: dict[str, str]) -> None:
        self.has_had_quota = True
        await self._replace("quota", {"spec.hard": hard})

    async def budget(self, spec: Json) -> None:
        await self._replace("pdb", {f"spec.{field}": amount for field, amount in spec.items()})

    async def _replace(self, kind: str, changes: Changes) -> None:
        if self.contents.objects[kind]:
            await self._write("DELETE", kind, "/x")
        await self._write("POST", kind, body=self._new(kind, changes))

    async def node(self, change: Json) -> None:
        number, state = change
        view = View(self.contents)
        nodes = sorted(self.contents.objects["node"].values(), key=lambda node: canonical(view.node(node)))
        taints = [{"key": "parity/repair", "effect": state}] if state.startswith("No") else None
        labels = {_POOL: None if state == "unlabelled" else self._namespace}
        await self._write(
            "MERGE",
            "node",
            f"/{nodes[number]['metadata']['name']}",
            {"metadata": {"labels": labels}, "spec": {"taints": taints}},
        )

    async def miss(self, _: int) -> None:
        """Have the CronJob find that it has missed a start. Each is in another month, and so has a new Job."""
        self._misses += 1
        await self.edit({"spec.schedule": f"0 0 1 {-self._misses % 12 + 1} *"})
        await self._write("MERGE", "cronjob", "/x/status", {"status": {"lastScheduleTime": LONG_AGO}})

    def _pick(self, number: int, applies: Callable[[Json], bool]) -> Json:
        pods = sorted(filter(applies, self.contents.objects["pod"].values()), key=View(self.contents).place)
        return pods[number % len(pods)] if pods else None

    async def _report(self, pod: Json, status: Json) -> None:
        if not pod:
            return
        name = pod["metadata"]["name"]
        if "nodeName" not in pod["spec"]:
            binding = {"metadata": {"name": name}, "target": {"name": node_of(pod) or self._node(0)}}
            await self._write("POST", "pod", f"/{name}/binding", {"apiVersion": "v1", "kind": "Binding", **binding})
        await self._write("STRATEGIC", "pod", f"/{name}/status", {"status": status})

    async def start(self, number: int) -> None:
        await self._report(self._pick(number, _is_waiting), {"phase": "Running", **_readiness("True")})

    async def start_lately(self, number: int) -> None:
        """The pod is ready, but not yet for `minReadySeconds`."""
        await self._report(self._pick(number, _is_waiting), {"phase": "Running", **_readiness("True", timestamp())})

    async def unready(self, number: int) -> None:
        await self._report(self._pick(number, _is_ready), _readiness("False"))

    async def restart(self, number: int) -> None:
        if pod := self._pick(number, _is_active):
            count = sum(select(pod, "status.containerStatuses.*.restartCount")) + 1
            await self._report(pod, {"phase": "Running", **_container(restartCount=count)})

    async def succeed(self, number: int) -> None:
        await self._report(self._pick(number, _is_active), _ended(0))

    async def fail(self, number_and_code: list[int]) -> None:
        number, code = number_and_code
        await self._report(self._pick(number, _is_active), _ended(code))

    async def stop(self, number: int) -> None:
        """End a pod that is being deleted or, if it has ended, let it go."""
        pod = self._pick(number, _is_terminating)
        if pod and self._kind in ("job", "cronjob") and not _has_ended(pod):
            await self._report(pod, _ended(137))
        elif pod:
            await self._write("DELETE", "pod", f"/{pod['metadata']['name']}?gracePeriodSeconds=0")

    async def _doomed(self, number: int) -> str | None:
        """The name of a pod to delete. That of a Job is first made unready, which dates its failure."""
        pod = self._pick(number, lambda pod: not _is_terminating(pod))
        if pod and self._kind == "job" and not _has_ended(pod):
            await self._report(pod, _readiness("False"))
        return pod and pod["metadata"]["name"]

    async def delete(self, number: int) -> None:
        if name := await self._doomed(number):
            await self._write("DELETE", "pod", f"/{name}")

    async def evict(self, number: int) -> None:
        if name := await self._doomed(number):
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            await self._write("POST", "pod", f"/{name}/eviction", eviction)

    async def relabel(self, number: int) -> None:
        """Take a pod out of its owner's selector, or put it back."""
        if pod := self._pick(number, _is_active):
            labels = {"app": "other" if pod["metadata"]["labels"]["app"] == "x" else "x"}
            await self._write("MERGE", "pod", f"/{pod['metadata']['name']}", {"metadata": {"labels": labels}})
