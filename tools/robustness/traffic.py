"""Clients that write, read and watch a few objects on any of the servers, and record all of it."""

import http.client
import itertools
import json
import random
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any

from tools.robustness.history import Change, History, Read, Watch, Write
from tools.robustness.servers import Api, exchange, until

# The deletion of a ServiceAccount, unlike that of most kinds, answers with its revision.
_ROOT, _OURS = "/api/v1/namespaces/default/serviceaccounts", "labelSelector=value"
_KEYS, _LAST = ("a", "b", "c", "d"), "last"
_WRITERS, _WATCHERS = 4, 3
_SECONDS = 1.5  # After this a client gives up on a server, and avoids it for as long.
_LONGEST_THOUGHT = 0.02  # Seconds between a client's rounds. They vary how the clients interleave.
_BROKEN = (OSError, http.client.HTTPException, ValueError)


def _change(obj: Any, *, is_deleted: bool = False) -> Change:
    meta = obj["metadata"]
    return Change(int(meta["resourceVersion"]), meta["name"], None if is_deleted else meta["labels"]["value"])


class _Client:
    def __init__(self, name: str, apis: Sequence[Api], history: History, stopping: threading.Event) -> None:
        self._apis, self._history, self._stopping, self._chance = apis, history, stopping, random.Random(name)
        self._values = (f"{name}-{number}" for number in itertools.count())
        self._connections: dict[Api, http.client.HTTPConnection] = {}
        self._avoided: dict[Api, float] = {}
        self._known: dict[str, Change] = {}

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    def _choose(self) -> Api:
        well = [api for api in self._apis if self._avoided.get(api, 0) < time.monotonic()]
        if not well:
            self._stopping.wait(0.05)
        return self._chance.choice(well or self._apis)

    def _send(self, method: str, path: str, body: Any = None) -> tuple[int | None, Any]:
        """The status is None if the request never left, and 0 if no answer came."""
        api, status, reply = self._choose(), None, None
        with suppress(*_BROKEN):
            connection = self._connections[api] = self._connections.get(api) or api.connect(_SECONDS)
            status = 0
            status, reply = exchange(connection, method, path, body)
        if not status or status >= 500:
            self._avoided[api] = time.monotonic() + _SECONDS
            if broken := self._connections.pop(api, None):
                broken.close()
        return status, reply

    def write(self, key: str) -> None:
        """Over what this client last saw there."""
        known = self._known.pop(key, None)
        value, began = None if known and self._chance.random() < 0.2 else next(self._values), time.monotonic()
        version = {"resourceVersion": str(known.revision)} if known else {}
        if value:
            body = {"metadata": {"name": key, "labels": {"value": value}, **version}}
            status, reply = self._send("PUT", f"{_ROOT}/{key}", body) if known else self._send("POST", _ROOT, body)
        else:
            status, reply = self._send("DELETE", f"{_ROOT}/{key}", {"preconditions": version})
        if status is None:
            return
        assert status in (0, 200, 201, 404, 409) or status >= 500, reply
        outcome = "done" if status in (200, 201) else "refused" if status in (404, 409) else "unknown"
        revision = _change(reply).revision if outcome == "done" else 0
        self._history.writes.append(
            Write(key, known and known.value, value, began, time.monotonic(), outcome, revision)
        )
        if revision and value:
            self._known[key] = Change(revision, key, value)

    def get(self, key: str) -> None:
        began = time.monotonic()
        status, reply = self._send("GET", f"{_ROOT}/{key}")
        if status in (200, 404):
            self._note(Read((key,), [_change(reply)] if status == 200 else [], began, time.monotonic()))

    def list(self) -> int:
        """The revision, or 0 if it failed."""
        began = time.monotonic()
        status, reply = self._send("GET", f"{_ROOT}?{_OURS}")
        if status != 200:
            return 0
        revision = int(reply["metadata"]["resourceVersion"])
        self._note(Read((*_KEYS, _LAST), [*map(_change, reply["items"])], began, time.monotonic(), revision))
        return revision

    def _note(self, read: Read) -> None:
        self._history.reads.append(read)
        self._known = {key: seen for key, seen in self._known.items() if key not in read.keys}
        self._known |= {each.key: each for each in read.found}

    def keep_writing(self) -> None:
        while not self._stopping.wait(self._chance.random() * _LONGEST_THOUGHT):
            key = self._chance.choice(_KEYS)
            if self._chance.random() < 0.2:
                self.list()
            elif self._chance.random() < 0.8:
                self.get(key)
            self.write(key)

    def keep_watching(self, positions: dict["_Client", int]) -> None:
        while not self._stopping.is_set():
            if since := self.list():
                self._history.watches.append(watch := Watch(since))
                positions[self] = since
                while not self._stopping.is_set() and self._resume(watch):
                    positions[self] = watch.position

    def _resume(self, watch: Watch) -> bool:
        """For a few events, so that it often changes servers. False after a 410."""
        with suppress(*_BROKEN), closing(self._choose().connect(_SECONDS)) as connection:
            connection.request("GET", f"{_ROOT}?{_OURS}&watch=true&resourceVersion={watch.position}")
            with connection.getresponse() as reply:
                for line in itertools.islice(reply, self._chance.randint(1, 60)) if reply.status == 200 else ():
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        return event["object"]["code"] != 410
                    watch.events.append(_change(event["object"], is_deleted=event["type"] == "DELETED"))
                    if watch.events[-1].key == _LAST:
                        break
                return reply.status != 410
        self._stopping.wait(0.05)
        return True


@contextmanager
def traffic(apis: Sequence[Api], seed: int) -> Iterator[History]:
    """At the end every watcher must come to see one last write, and a last list shows what has survived."""
    history, writers_stop, watchers_stop, positions = History(), threading.Event(), threading.Event(), {}
    writers = [_Client(f"{seed}w{number}", apis, history, writers_stop) for number in range(_WRITERS)]
    watchers = [_Client(f"{seed}r{number}", apis, history, watchers_stop) for number in range(_WATCHERS)]
    try:
        with ThreadPoolExecutor(_WRITERS + _WATCHERS) as threads:
            try:
                writing = [threads.submit(client.keep_writing) for client in writers]
                watching = [threads.submit(client.keep_watching, positions) for client in watchers]
                yield history
                writers_stop.set()
                for each in writing:
                    each.result()
                last = _write_last(writers[0], history)
                until(
                    lambda: all(positions.get(each, 0) >= last for each in watchers) or any(w.done() for w in watching)
                )
            finally:
                writers_stop.set()
                watchers_stop.set()
        for each in watching:
            each.result()
    finally:
        for client in (*writers, *watchers):
            client.close()


def _write_last(client: _Client, history: History) -> int:
    def attempt() -> int:
        client.write(_LAST)
        found = history.reads[-1].found if client.list() else ()
        return next((each.revision for each in found if each.key == _LAST), 0)

    return until(attempt)
