"""Each of wherry's components as a program of its own, in the place of its namesake upstream.

A component's module has its `TERMS`, and `async def start(process)`, which returns once it runs.
"""

from typing import NamedTuple


class Component(NamedTuple):
    command: str
    upstream: str  # It answers to this name too, through a link.
    summary: str

    @property
    def module(self) -> str:
        return f"{__name__}.{self.command.replace('-', '_')}"


COMPONENTS = (Component("controller-manager", "kube-controller-manager", "run only the controllers"),)
