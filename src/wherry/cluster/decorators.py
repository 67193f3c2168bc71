"""What `Cluster` and `AsyncCluster` share, since it is not awaited: the decorators, and the faults."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, TypeVar

from wherry.assembly.control_plane import ControlPlane
from wherry.assembly.simulated_nodes import SimulatedNodes
from wherry.cluster import faults
from wherry.cluster.faults import Fault
from wherry.extensions.simulation.life_cycle import LifeCycle
from wherry.server.egress.outbound import Target
from wherry.server.faults import UNTIL_REMOVED, Rule

log = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])
Registration = Callable[[ControlPlane], object]
_WRITES = ("create", "update")


def _pool_to_simulate(plane: ControlPlane, image: str) -> SimulatedNodes | None:
    if isinstance(plane.nodes, SimulatedNodes):
        return plane.nodes
    log.warning("this cluster's nodes are real, so they run %s itself, and not its simulation", image)
    return None


class Decorators(ABC):
    @abstractmethod
    def _register(self, registration: Registration) -> None: ...

    @abstractmethod
    def _fault(self, rule: Rule) -> Fault: ...

    @abstractmethod
    def _api_address(self) -> Target: ...

    def _decorator(self, about: object, add: Callable[[ControlPlane, F], object]) -> Callable[[F], F]:
        if not isinstance(about, str):
            raise TypeError('this decorator must be told what it is about, as in @cluster.mutate("pods")')

        def decorate(function: F) -> F:
            self._register(lambda plane: add(plane, function))
            return function

        return decorate

    def mutate(self, kind: str, *, operations: str | Collection[str] = _WRITES) -> Callable[[F], F]:
        """Register a function that changes objects as they are written.

        `function(obj)` changes the object in place, or returns another. It may also take `old`, `user` and `operation`.
        """
        return self._decorator(kind, lambda plane, f: plane.functions.admission.add(f, kind, operations, mutates=True))

    def validate(self, kind: str, *, operations: str | Collection[str] = _WRITES) -> Callable[[F], F]:
        """Register a function that may refuse writes.

        `function(obj)` refuses by returning a reason or False. It may also take `old`, `user` and `operation`.
        """
        return self._decorator(kind, lambda plane, f: plane.functions.admission.add(f, kind, operations, mutates=False))

    def controller(self, kind: str, *, owns: str | Iterable[str] = ()) -> Callable[[F], F]:
        """Register a function that reconciles objects.

        `function(obj)` runs after each change to an object, or to one of the kinds in `owns` that it owns.

        It may return the seconds after which to run again.
        """
        return self._decorator(kind, lambda plane, f: plane.functions.controllers.add(f, kind, owns))

    def filter(self, function: F) -> F:
        """Register a scheduler filter. A pod goes only to a node for which `function(pod, node)` is true."""
        self._register(lambda plane: plane.functions.scheduling.add(function, scores=False))
        return function

    def score(self, function: F) -> F:
        """Register a scheduler score.

        Of the nodes that fit a pod, one with the highest sum of `function(pod, node)` wins.
        """
        self._register(lambda plane: plane.functions.scheduling.add(function, scores=True))
        return function

    def simulate(self, image: str) -> Callable[[F], F]:
        """Register `function(container)` as the program of each simulated container whose image matches, as in
        `shop/*`.
        """

        def add(plane: ControlPlane, function: F) -> None:
            if pool := _pool_to_simulate(plane, image):
                plane.functions.programs.add(function, image, self._api_address)
                pool.follow_images()

        return self._decorator(image, add)

    def _describe(self, image: str, life_cycle: LifeCycle) -> None:
        if not isinstance(image, str):
            raise TypeError(f'the first argument is a pattern for images, such as "db:*", not {image!r}')

        def add(plane: ControlPlane) -> None:
            if pool := _pool_to_simulate(plane, image):
                plane.functions.programs.describe(image, life_cycle)
                pool.follow_images()

        self._register(add)

    def fail(
        self,
        verb: str,
        kind: str,
        *,
        code: int | None = None,
        times: int | None = None,
        nth: int | None = None,
        delay: float = 0,
        lose_reply: bool = False,
        crash: Literal["before", "after"] | None = None,
        merge: bool = False,
        stale: bool = False,
        name: str | None = None,
        namespace: str | None = None,
        subresource: str | None = None,
        user: str | None = None,
    ) -> Fault:
        """Make matching requests fail inside a `with` block. The verb and the kind may be `*`.

        They are refused with `code`, are delayed, lose their reply, or crash their caller, which then starts again.
        With `nth`, the earlier ones are spared.

        Open watches are dropped. With `code=410` they expire, with `delay` they lag, and with `merge` their client
        learns of all the block's changes as one. A `stale` list shows the state from the start of the block.

        Built-in components are spared unless `user` names one. Raises AssertionError at the block's end if it has hit
        nothing.
        """
        has_effect = delay or lose_reply or crash or stale or verb == "watch"
        rule = Rule(
            verb=verb,
            resource=kind,
            code=500 if code is None and not has_effect else code,
            times=1 if times is None and (nth or crash) else times,
            nth=1 if nth is None else nth,
            delay=UNTIL_REMOVED if merge or stale else delay,
            loses_reply=lose_reply,
            crash=crash,
            merges=merge,
            as_of=0 if stale else None,
            name=name,
            namespace=namespace,
            subresource=subresource,
            user=user,
        )
        faults.check(rule)
        return self._fault(rule)

    def partition(self, user: str) -> Fault:
        """Cut a caller off from the API inside a `with` block.

        Its watches go silent and its requests hang. At the block's end the watches catch up, and the requests fail.
        """
        return self._fault(Rule(verb="*", resource="*", user=user, delay=UNTIL_REMOVED, code=504))
