"""Plays a sequence on both control planes in lockstep, and shrinks one on which they differ."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tools.parity import Failure
from tools.parity.controllers.plane import Plane, timestamp
from tools.parity.controllers.scene import Scene
from tools.parity.controllers.sequences import Action, Sequence
from tools.parity.controllers.views import View, newest_creation
from tools.parity.server import both
from tools.parity.trees import Json, first_difference

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 0.3
_CAREFUL_SECONDS = 1.5  # Upstream's Job controller gathers changes for a second.
_NUDGE_SECONDS, _MOST_NUDGES = 2, 3
_PATIENCE_SECONDS = 6
_LONGEST_ACTION_SECONDS = 180
_REPLAYS = ((2, _QUIET_SECONDS), (2, _CAREFUL_SECONDS), (4, _QUIET_SECONDS))  # Rounds of so many at once.
_MORE_FOR_DAEMON_SETS = ((16, _QUIET_SECONDS),)  # Upstream picks among the nodes at random, at each step of an update.


@dataclass(frozen=True)
class Difference:
    sequence: Sequence  # Up to the action after which the two differ.
    text: str
    views: tuple[Json, ...] = ()  # What each side then held.

    @property
    def place(self) -> str:
        return self.text.partition(":")[0]


def _steps(sequence: Sequence) -> Iterator[tuple[int, Action]]:
    """Each step, with how many of the sequence's actions it completes."""
    yield 0, ("set_up", None)
    yield 0, ("create", sequence.start)
    for count, (name, argument) in enumerate(sequence.actions, 1):
        if name == "recreate":
            yield count, ("remove", "Orphan")
        yield count, ("create" if name == "recreate" else name, argument)


async def _at_rest(scenes: list[Scene], quiet: float) -> str | None:
    """Wait until both agree and nothing changes. Returns the difference that stays.

    Neither side says when its controllers have finished. Agreement is the best sign, since the faster one has moved on.
    """
    started, nudges = time.monotonic(), 0
    compared_at, difference = 0.0, None
    while time.monotonic() - started < _LONGEST_ACTION_SECONDS:
        await asyncio.sleep(_POLL_SECONDS)
        changed_at = max(scene.contents.changed_at for scene in scenes)
        still = time.monotonic() - changed_at
        if still < quiet or not all(scene.is_caught_up for scene in scenes):
            continue
        if compared_at != changed_at:
            compared_at, difference = changed_at, first_difference(*(View(scene.contents).whole() for scene in scenes))
        # Under a quota the two may agree only because both still wait for a retry.
        is_due = (
            still > _NUDGE_SECONDS and nudges < _MOST_NUDGES if difference else scenes[0].has_had_quota and not nudges
        )
        if is_due:
            nudges += 1
            await both(scene.nudge() for scene in scenes)
        elif not difference or (still > _PATIENCE_SECONDS and all(scene.has_had_many_turns for scene in scenes)):
            return difference
    return f"rest: not reached in {_LONGEST_ACTION_SECONDS} s"


async def _act(scenes: list[Scene], action: Action, quiet: float) -> str | None:
    # Controllers order objects by their time of creation, which is cut to the second.
    while any(newest_creation(scene.contents) >= timestamp() for scene in scenes):
        await asyncio.sleep(_POLL_SECONDS)
    for scene in scenes:
        scene.writes.clear()
    await both(getattr(scene, action[0])(action[1]) for scene in scenes)
    reference, subject = ([reply for _, reply in scene.writes] for scene in scenes)
    if [reply.status for reply in reference] != [reply.status for reply in subject]:
        return f"replies: reference gave {', '.join(map(str, reference))}, subject gave {', '.join(map(str, subject))}"
    return await _at_rest(scenes, quiet) if reference else None


@dataclass
class Search:
    planes: list[Plane]
    jobs: asyncio.Semaphore
    comparisons: int = 0
    races: list[Difference] = field(default_factory=list)  # Those that did not show again at every replay.

    async def play(self, sequence: Sequence, quiet: float = _QUIET_SECONDS) -> Difference | None:
        async with self.jobs:
            scenes = [Scene(plane, sequence.kind) for plane in self.planes]
            try:
                for count, action in _steps(sequence):
                    try:
                        text = await _act(scenes, action, quiet)
                    except Failure as failure:
                        text = f"request: {failure}"
                    self.comparisons += bool(scenes[0].writes)
                    if text:
                        views = tuple(View(scene.contents).whole() for scene in scenes)
                        return Difference(replace(sequence, actions=sequence.actions[:count]), text, views)
            finally:
                await both(scene.tear_down() for scene in scenes)
        return None

    async def check(self, sequence: Sequence) -> Difference | None:
        """A difference counts if no replay is free of one. Upstream's controllers race, and so differ by chance."""
        difference = await self.play(sequence)
        if not difference or difference.place == "request":
            return difference
        more = _MORE_FOR_DAEMON_SETS if sequence.kind == "ds" else ()
        for count, quiet in (*_REPLAYS, *more):
            if not all(await asyncio.gather(*(self.play(difference.sequence, quiet) for _ in range(count)))):
                self.races.append(difference)
                return None
        return difference

    async def shrink(self, difference: Difference) -> Difference:
        """Leave out actions and starting fields for as long as a difference stays."""
        while True:
            smaller = list(_reductions(difference.sequence))
            outcomes = await asyncio.gather(*map(self.play, smaller))
            found = [outcome for outcome in outcomes if outcome and _is_alike(outcome, difference)]
            if not found:
                return difference
            difference = min(found, key=lambda each: len(each.sequence.actions) + len(each.sequence.start))


def _is_alike(one: Difference, other: Difference) -> bool:
    return one.place.rpartition(".")[2] == other.place.rpartition(".")[2]


def _reductions(sequence: Sequence) -> Iterator[Sequence]:
    actions = sequence.actions
    for size in {1, max(len(actions) // 4, 1), max(len(actions) // 2, 1)}:
        for start in range(0, len(actions) - 1, size):
            yield replace(sequence, actions=actions[:start] + actions[min(start + size, len(actions) - 1) :])
    for key in sequence.start:
        yield replace(sequence, start={name: value for name, value in sequence.start.items() if name != key})
