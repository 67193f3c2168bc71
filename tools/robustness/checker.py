"""Judges a history against the model: one copy of the data, changed by one write at a time, in order of revision."""

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from tools.robustness.history import Change, History, Read, Write


def violations(history: History) -> list[str]:
    changes = _changes(history)
    keys = sorted({write.key for write in history.writes})
    return [
        *_impossible_changes(history, changes),
        *_falling_revisions(history),
        *_wrong_lists(history, changes),
        *_broken_watches(history, changes),
        *(problem for key in keys for problem in _not_linearizable(history, key)),
    ]


def _changes(history: History) -> list[Change]:
    """All that anybody was shown, in order."""
    seen = {Change(write.revision, write.key, write.value) for write in history.writes if write.outcome == "done"}
    seen.update(change for read in history.reads for change in read.found)
    seen.update(change for watch in history.watches for change in watch.events)
    return sorted(seen, key=lambda change: change.revision)


def _impossible_changes(history: History, changes: list[Change]) -> Iterator[str]:
    possible = {(write.key, write.value) for write in history.writes if write.outcome != "refused"}
    revisions: dict[str | None, int] = {}
    for change in changes:
        if (change.key, change.value) not in possible:
            yield f"nobody wrote {change}"
        if change.value and revisions.setdefault(change.value, change.revision) != change.revision:
            yield f"one write happened twice: {change}"
    for one, other in itertools.pairwise(changes):
        if one.revision == other.revision:
            yield f"a revision was used twice: {one} and {other}"


def _falling_revisions(history: History) -> Iterator[str]:
    versioned = [each for each in (*history.writes, *history.reads) if each.revision]
    finished = sorted(versioned, key=lambda each: each.ended)
    ends, highest = [each.ended for each in finished], [0, *itertools.accumulate((e.revision for e in finished), max)]
    for each in versioned:
        floor = highest[bisect.bisect_left(ends, each.began)]
        if each.revision < floor + isinstance(each, Write):
            yield f"revisions fell back from {floor}: {each}"


def _wrong_lists(history: History, changes: list[Change]) -> Iterator[str]:
    maybe_deleted = {write.expected for write in history.writes if not write.value and write.outcome == "unknown"}
    state: dict[str, str | None] = {}
    ahead = changes[::-1]
    for read in sorted((read for read in history.reads if read.revision), key=lambda read: read.revision):
        while ahead and ahead[-1].revision <= read.revision:
            _, key, state[key] = ahead.pop()
        for key in read.keys:
            found, expected = read.value_of(key), state.get(key)
            if found != expected and not (found is None and expected in maybe_deleted):
                yield f"a write was lost: at revision {read.revision}, {key} is {found} and should be {expected}"


def _broken_watches(history: History, changes: list[Change]) -> Iterator[str]:
    for watch in history.watches:
        revisions = [watch.since, *(event.revision for event in watch.events)]
        for before, after in itertools.pairwise(revisions):
            if after <= before:
                yield f"a watch repeated itself or went back: {after} came after {before}"
        given = set(watch.events)
        for change in changes:
            if watch.since < change.revision <= watch.position and change not in given:
                yield f"a watch from {watch.since} skipped {change}"


class _World(NamedTuple):
    """One way in which things may have gone so far."""

    value: str | None
    early: frozenset[int]  # The operations that have had their effect, though they have not yet ended.


def _after(world: _World, number: int, operation: Write | Read, key: str) -> _World | None:
    """None if the operation cannot have had its effect in that world."""
    value = world.value
    if isinstance(operation, Read):
        fits = operation.value_of(key) == value
    elif operation.outcome == "refused":
        fits = operation.expected != value
    else:
        fits, value = operation.expected == value, operation.value
    return _World(value, world.early | {number}) if fits and number not in world.early else None


def _not_linearizable(history: History, key: str) -> Iterator[str]:
    """Follows every order that the times allow, and at the end of each operation drops those that leave it out."""
    operations = [*(each for each in history.writes if each.key == key), *(r for r in history.reads if key in r.keys)]
    moments = [(each.began, False, number) for number, each in enumerate(operations)]
    moments += [(e.ended, True, n) for n, e in enumerate(operations) if getattr(e, "outcome", "") != "unknown"]
    worlds, under_way = {_World(None, frozenset())}, set()
    for _, is_end, number in sorted(moments):
        if not is_end:
            under_way.add(number)
            continue
        frontier = {world for world in worlds if number not in world.early}
        while frontier:
            steps = {_after(world, other, operations[other], key) for world in frontier for other in under_way}
            steps -= {None, *worlds}
            worlds |= steps
            frontier = {world for world in steps if number not in world.early}
        worlds = {_World(world.value, world.early - {number}) for world in worlds if number in world.early}
        under_way.remove(number)
        if not worlds:
            yield f"{key} is not linearizable: no order of the operations explains {operations[number]}"
            return
