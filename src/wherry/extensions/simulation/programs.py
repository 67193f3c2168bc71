"""`Programs`: what a cluster's simulated nodes know about images, and what their containers keep."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from fnmatch import fnmatchcase
from typing import Generic, Protocol, TypeVar

from wherry.extensions.runner import Function, FunctionRunner, optional_arguments
from wherry.extensions.simulation.life_cycle import LifeCycle
from wherry.frozen import Frozen
from wherry.server.egress.outbound import Target


class _Server(Protocol):
    ports: dict[int, Target]


P = TypeVar("P", bound=_Server)  # A `Process`, whose module loads only when it is needed.
T = TypeVar("T")
VolumeKey = tuple[str, ...]  # What the volume lasts as long as: ("Pod", UID, name), ("PersistentVolume", UID), ...


class Saved(Frozen, Generic[P]):
    """What a snapshot keeps of the simulation."""

    processes: dict[str, P]
    volumes: dict[VolumeKey, dict[str, str]]
    pressures: dict[str, tuple[str, ...]]


class Programs(Generic[P]):
    """The programs and life cycles of a cluster's simulated containers, which all its nodes share."""

    def __init__(self, runner: FunctionRunner, on_usage: Callable[[], object]) -> None:
        self.runner, self.on_usage = runner, on_usage
        self._programs: list[tuple[str, Function]] = []  # These two by their patterns, the newest first.
        self._life_cycles: list[tuple[str, LifeCycle]] = []
        self.images: set[str] = set()  # Of the containers that have come to a node.
        self.processes: dict[str, P] = {}  # By instance. They outlast their kubelet, for their logs.
        self.servers: dict[str, list[P]] = {}  # Those that serve, by their pod's address.
        self.volumes: dict[VolumeKey, dict[str, str]] = {}  # The text of their files, by path.
        self.pressures: dict[str, tuple[str, ...]] = {}  # The signals of what each node is short of.
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext  # Says that a client waits on the clock.
        self.api: Callable[[], Target]  # Returns the API's loopback address. It comes with the first program.

    def add(self, function: Function, image: str, api: Callable[[], Target]) -> None:
        optional_arguments(function, "container")
        self._programs.insert(0, (image, function))
        self.api = api

    def describe(self, image: str, life_cycle: LifeCycle) -> None:
        self._life_cycles.insert(0, (image, life_cycle))

    def program_of(self, image: str) -> Function | None:
        return _first_match(self._programs, image)

    def life_cycle_of(self, image: str) -> LifeCycle | None:
        return _first_match(self._life_cycles, image)

    def knows(self, image: str) -> bool:
        return self.program_of(image) is not None or self.life_cycle_of(image) is not None

    def unmatched(self, further_images: Callable[[], Iterable[str]]) -> str:
        """Describe the patterns that have matched no container's image. Empty if there are none."""
        patterns = dict.fromkeys(pattern for pattern, _ in (*self._programs, *self._life_cycles))
        images = sorted({*self.images, *further_images()}) if patterns else []
        unmatched = [pattern for pattern in patterns if not any(fnmatchcase(image, pattern) for image in images)]
        if not unmatched:
            return ""
        seen = f"The images were: {', '.join(images[:20])}" if images else "There were no pods"
        return f"The image pattern {' and '.join(map(repr, unmatched))} matched no container. {seen}"

    def server_at(self, endpoint: Target) -> P | None:
        return next((each for each in self.servers.get(endpoint.host, ()) if endpoint.port in each.ports), None)

    def stand_in(self, endpoint: Target) -> Target | None:
        """Return the loopback address to which a pod's port leads, if one of its containers serves it."""
        server = self.server_at(endpoint)
        return server.ports[endpoint.port] if server else None

    def save(self) -> Saved[P]:
        return Saved(dict(self.processes), _copy_of(self.volumes), dict(self.pressures))

    def restore(self, saved: Saved[P]) -> None:
        self.processes.clear()
        self.processes.update(saved.processes)
        self.volumes, self.pressures = _copy_of(saved.volumes), dict(saved.pressures)


def _first_match(by_pattern: Iterable[tuple[str, T]], image: str) -> T | None:
    for pattern, value in by_pattern:
        if fnmatchcase(image, pattern):
            return value
    return None


def _copy_of(volumes: dict[VolumeKey, dict[str, str]]) -> dict[VolumeKey, dict[str, str]]:
    return {key: dict(files) for key, files in volumes.items()}
