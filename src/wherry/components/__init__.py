"""Each of wherry's components as a program of its own, in the place of its namesake upstream.

A component's module has its `FLAGS`, and `async def start(process)`, which returns once it runs.
"""

from typing import NamedTuple


class Component(NamedTuple):
    command: str
    upstream: str  # It answers to this name too, through a link.
    summary: str

    @property
    def module(self) -> str:
        return f"{__name__}.{self.command.replace('-', '_')}"


COMPONENTS = (
    Component("apiserver", "kube-apiserver", "run only the API server, on an etcd"),
    Component("scheduler", "kube-scheduler", "run only the scheduler"),
    Component("kubelet", "kubelet", "run only a node's kubelet"),
    Component("proxy", "kube-proxy", "run only the service proxy"),
    Component("controller-manager", "kube-controller-manager", "run only the controllers"),
    Component("cloud-controller-manager", "cloud-controller-manager", "run only a cloud provider's controllers"),
)
