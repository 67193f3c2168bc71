"""Serves `/metrics`, under upstream's metric names."""

import os
from collections import Counter
from datetime import datetime

from aiohttp import web

from wherry.api.gates import gates_of
from wherry.clock import RealClock
from wherry.frozen import Frozen
from wherry.server.api import ApiServer
from wherry.server.chains.authorization import STREAMS, AccessAttributes
from wherry.server.flowcontrol.priority_and_fairness import PriorityAndFairness
from wherry.server.http import replies
from wherry.wire.metrics import MEDIA, Histogram, Labels, family

_BOUNDS = (0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60)
_VERBS = {"create": "POST", "update": "PUT", "deletecollection": "DELETE"} | {
    verb: verb.upper() for verb in ("get", "list", "watch", "patch", "delete")
}


class Measurement(Frozen):
    labels: Labels
    began: datetime | None  # None for a watch or a stream, which is counted while it is open.


class Metrics:
    def __init__(self, server: ApiServer, flow_control: PriorityAndFairness) -> None:
        self._server = server
        self._flow_control = flow_control
        self._clock = RealClock()
        self._started = self._clock.now().timestamp()
        self._requests: Counter[tuple[int, Labels]] = Counter()
        self._open: Counter[Labels] = Counter()
        self._durations = Histogram(_BOUNDS)

    def _labels(self, access: AccessAttributes) -> Labels:
        """Return a request's labels. Only served resources are named, so callers cannot create endless series."""
        storage = self._server.registry.find(access.group, access.version, access.resource)
        is_known = storage and (access.subresource in STREAMS or storage.verbs(access.subresource))
        named = access if is_known else AccessAttributes(access.verb)
        if named.name:
            scope = "resource"
        elif named.namespace:
            scope = "namespace"
        else:
            scope = "cluster" if is_known else ""
        return (
            ("group", named.group),
            ("resource", named.resource),
            ("scope", scope),
            ("subresource", named.subresource),
            ("verb", _VERBS.get(access.verb, "other")),
            ("version", named.version),
        )

    def begin(self, access: AccessAttributes) -> Measurement:
        labels = self._labels(access)
        if access.verb == "watch" or access.subresource in STREAMS:
            self._open[labels] += 1
            return Measurement(labels, None)
        return Measurement(labels, self._clock.now())

    def end(self, measurement: Measurement, code: int) -> None:
        labels = measurement.labels
        self._requests[code, labels] += 1
        if measurement.began:
            self._durations.observe(labels, (self._clock.now() - measurement.began).total_seconds())
        else:
            self._open[labels] -= 1

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        stored: dict[Labels, float] = {
            (("resource", e.collection.name),): len(e.collection)
            for e in self._server.registry
            if "watch" in e.kind.verbs
        }
        requests: dict[Labels, float] = {
            (("code", str(code)), *labels): count for (code, labels), count in self._requests.items()
        }
        level = self._server.level
        gates: dict[Labels, float] = {
            (("name", name), ("stage", "" if gate.stage == "GA" else gate.stage.upper())): int(level.has(name))
            for name, gate in gates_of(level.minor).items()
        }
        lines = (
            *family("apiserver_request_total", "counter", "Requests answered over HTTP.", requests),
            *self._durations.lines(
                "apiserver_request_duration_seconds", "Time to answer, but for watches and streams."
            ),
            *family("apiserver_longrunning_requests", "gauge", "Open watches and streams.", self._open),
            *family("apiserver_storage_objects", "gauge", "Stored objects.", stored),
            *self._flow_control.metrics(),
            *(line for source in self._server.metrics for line in source()),
            *family("kubernetes_build_info", "gauge", "The version.", {(("git_version", level.git_version),): 1}),
            *family("kubernetes_feature_enabled", "gauge", "Whether each feature gate is on.", gates),
            *family("process_cpu_seconds_total", "counter", "CPU time of the process.", {(): sum(os.times()[:2])}),
            *family("process_start_time_seconds", "gauge", "When serving began.", {(): self._started}),
        )
        return await replies.send(http, (line.encode() for line in lines), MEDIA)
