"""Simulated nodes for upstream's control plane, whose containers take a moment to start."""

import asyncio

from wherry.api.ids import IdGenerator
from wherry.api.level import ApiLevel
from wherry.api.types.core import Taint
from wherry.client.context import Context, Informers
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.runtimes.simulated import SimulatedPod, SimulatedRuntime
from wherry.kubelet.settings import NodeSettings

START_SECONDS = 15


class _SlowPod(SimulatedPod):
    async def start_sandbox(self, pod, attempt):
        await asyncio.sleep(START_SECONDS)
        await super().start_sandbox(pod, attempt)


class _SlowRuntime(SimulatedRuntime):
    def pod(self, pod, sources):
        return _SlowPod(self, pod, sources)


class Nodes:
    def __init__(self, client, tasks, version):
        self._client, self._tasks, self._level = client, tasks, ApiLevel.of(version)
        self._informers = Informers(client, tasks)
        self._kubelets = {}

    async def add(self, name, labels, taint=""):
        context = Context(self._client, self._informers, self._tasks.scope(), IdGenerator(None), self._level)
        settings = NodeSettings(
            name=name,
            pod_cidr=f"10.244.{len(self._kubelets)}.0/24",
            labels=labels,
            taints=(Taint(key=taint, effect="NoSchedule"),) if taint else (),
            capacity={"cpu": "4"},
        )
        self._kubelets[name] = Kubelet(context, settings, _SlowRuntime(context, settings))
        await self._kubelets[name].ready()

    async def lose(self, name):
        await self._kubelets[name].tasks.stop()
