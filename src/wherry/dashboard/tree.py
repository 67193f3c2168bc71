"""The part of the ownership tree that one page shows."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from wherry.dashboard.rows import STATES, Row

_ROOT = "workloads"
_ROOTS, _BRANCHES, _GLIMPSE = 50, 10, 3
_SMALL = 150  # A tree of up to so many rows starts out open.
_DEEPEST = 20
_RANKS = {cls.__name__: rank for rank, cls in enumerate(STATES, 1)}


class Tree:
    def __init__(
        self,
        rows: Iterable[Row],
        known: Mapping[str, Row],
        is_wanted: Callable[[Row], bool] | None,
        lengths: Mapping[str, int],
    ) -> None:
        """Build the tree. Owners that are not among `rows` come from those that are `known`.

        `lengths` says, by UID, how many dependents the user has asked to see.
        """
        self._rows, self._lengths = {row.uid: row for row in rows}, lengths
        for row in [*self._rows.values()]:
            if (owner := row.owner) and owner.uid not in self._rows:
                unknown = Row(owner.uid, owner.api_version.rpartition("/")[0], owner.kind, row.namespace, owner.name)
                self._rows[owner.uid] = known.get(owner.uid, unknown)._replace(owner=None)
        self._unwell = self._with_owners(row for row in self._rows.values() if row.trouble)
        self._children: defaultdict[str, list[Row]] = defaultdict(list)
        self._found = self._with_owners(filter(is_wanted, self._rows.values())) if is_wanted else set()
        for row in self._rows.values():
            if not is_wanted or row.uid in self._found:
                self._children[row.owner.uid if row.owner else _ROOT].append(row)
        self._is_small = len(self._found if is_wanted else self._rows) <= _SMALL

    def _with_owners(self, rows: Iterable[Row]) -> set[str]:
        uids: set[str] = set()
        for row in rows:
            while row.uid not in uids:
                uids.add(row.uid)
                row = self._rows[row.owner.uid] if row.owner else row
        return uids

    def _order(self, row: Row) -> tuple[object, ...]:
        """Return a sort key that puts what is unhealthy first, and `web-2` before `web-10`."""
        stem = row.name.rstrip("0123456789")
        return (
            row.uid not in self._unwell,
            row.namespace,
            _RANKS.get(row.kind, 0),
            row.kind,
            stem,
            len(row.name),
            row.name,
        )

    def _is_spent(self, row: Row) -> bool:
        """Whether this is an old revision of a Deployment."""
        return row.kind == "ReplicaSet" and row.tone == "quiet" and bool(row.owner) and row.uid not in self._children

    def _length(self, uid: str) -> int:
        is_notable = uid in self._unwell or uid in self._found
        return self._lengths.get(
            uid, _ROOTS if uid == _ROOT else _BRANCHES if self._is_small else _GLIMPSE * is_notable
        )

    def lines(self, uid: str = _ROOT, depth: int = 0) -> Iterator[dict[str, Any]]:
        children = [row for row in self._children.get(uid, ()) if not self._is_spent(row)]
        shown = heapq.nsmallest(self._length(uid), children, key=self._order)
        for row in shown:
            count = sum(not self._is_spent(child) for child in self._children.get(row.uid, ()))
            is_open = bool(count and self._length(row.uid)) and depth < _DEEPEST
            yield row.line() | {"depth": depth, "children": count, "open": is_open}
            if is_open:
                yield from self.lines(row.uid, depth + 1)
        if len(shown) < len(children):
            yield {"of": uid, "depth": depth, "shown": len(shown), "more": len(children) - len(shown)}
