"""Serves `/metrics` and `/metrics/slis`, under upstream's metric names."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import chain

from aiohttp import web

from wherry.api import conditions, errors
from wherry.api.gates import gates_of
from wherry.api.types.apiregistration import APIService
from wherry.clock import RealClock, stopwatch
from wherry.frozen import Frozen
from wherry.metrics import Histogram, Values, counter, gauge, histogram
from wherry.server.api import ApiServer
from wherry.server.chains.authorization import STREAMS, AccessAttributes
from wherry.server.flowcontrol.priority_and_fairness import PriorityAndFairness
from wherry.server.http import replies
from wherry.server.http.health import HealthChecks
from wherry.server.loop_lag import LoopLag
from wherry.wire.scraping import process_lines, send_page

_BOUNDS = (0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60)
_VERBS = {"create": "POST", "update": "PUT", "deletecollection": "DELETE"} | {
    verb: verb.upper() for verb in ("get", "list", "watch", "patch", "delete")
}
_LABELS = ("group", "resource", "scope", "subresource", "verb", "version")
_HOUR, _DAY = 3600, 86400

_REQUESTS = counter("apiserver_request_total", "Requests answered over HTTP.", "code", *_LABELS)
_TERMINATIONS = counter("apiserver_request_terminations_total", "Requests shed or timed out.", "code", *_LABELS)
_DURATION = histogram(
    "apiserver_request_duration_seconds", "Time to answer, but for watches and streams.", *_LABELS, bounds=_BOUNDS
)
_SLI_DURATION = _DURATION._replace(name="apiserver_request_sli_duration_seconds")
_OPEN = gauge("apiserver_longrunning_requests", "Open watches and streams.", *_LABELS)
_IN_FLIGHT = gauge("apiserver_current_inflight_requests", "Other requests under way.", "request_kind")
_OBJECTS = gauge("apiserver_storage_objects", "Stored objects.", "resource")
_CERTIFICATE_LIFE = histogram(
    "apiserver_client_certificate_expiration_seconds",
    "The life that is left to the certificate of each request.",
    bounds=(0, _HOUR // 2, _HOUR, 6 * _HOUR, *(days * _DAY for days in (1, 2, 4, 7, 30, 90, 180, 360))),
)
_UNAVAILABLE = gauge("aggregator_unavailable_apiservice", "Whether an aggregated API is unavailable.", "name")
_GATES = gauge("kubernetes_feature_enabled", "Whether each feature gate is on.", "name", "stage")
_REVISION = gauge("wherry_store_revision", "The revision of the latest write.")


class Measurement(Frozen):
    labels: Values
    kind: Values  # Whether it only reads.
    began: float | None  # None for a watch or a stream, which is counted while it is open.


class MetricsHandler:
    def __init__(self, server: ApiServer, flow_control: PriorityAndFairness, health: HealthChecks) -> None:
        self._server = server
        self._flow_control = flow_control
        self._health = health
        self._metrics = server.tasks.metrics
        self._lag = LoopLag(server.tasks)
        self._requests: Counter[tuple[int, Values]] = Counter()
        self._open: Counter[Values] = Counter()
        self._in_flight: Counter[Values] = Counter({("readOnly",): 0, ("mutating",): 0})
        self._durations = Histogram(_DURATION)

    def _labels(self, access: AccessAttributes) -> Values:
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
        return named.group, named.resource, scope, named.subresource, _VERBS.get(access.verb, "other"), named.version

    def begin(self, access: AccessAttributes) -> Measurement:
        labels = self._labels(access)
        kind = ("readOnly",) if access.verb in ("get", "list") else ("mutating",)
        if access.verb == "watch" or access.subresource in STREAMS:
            self._open[labels] += 1
            return Measurement(labels, kind, None)
        self._in_flight[kind] += 1
        return Measurement(labels, kind, stopwatch())

    def end(self, measurement: Measurement, code: int) -> None:
        labels = measurement.labels
        self._requests[code, labels] += 1
        if measurement.began is None:
            self._open[labels] -= 1
        else:
            self._in_flight[measurement.kind] -= 1
            self._durations.observe(stopwatch() - measurement.began, labels)

    def note_certificate(self, expiry: datetime) -> None:
        if self._metrics.is_on:
            self._metrics.observe(_CERTIFICATE_LIFE, (expiry - RealClock().now()).total_seconds())

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        if http.path == "/metrics/slis":
            await self._health.run("readyz")
            return await send_page(http, self._health.results.lines())
        if http.path.rstrip("/") != "/metrics":
            return replies.text("404 page not found\n", 404)
        others, component = self._server.component_metrics, http.query.get("component", "")
        if component and component not in others:
            raise errors.bad_request(f"beside the API server this process has: {', '.join(others) or 'nothing'}")
        lines = (
            await others[component].scrape() if component else chain(self._own_lines(), await self._metrics.scrape())
        )
        return await send_page(http, chain(lines, process_lines(self._server.level)))

    def _own_lines(self) -> Iterator[str]:
        server = self._server
        self._lag.keep_measuring()
        requests = {(str(code), *labels): count for (code, labels), count in self._requests.items()}
        yield from _REQUESTS.lines(requests)
        yield from _TERMINATIONS.lines({key: count for key, count in requests.items() if key[0] in ("429", "504")})
        yield from self._durations.lines()
        yield from self._durations.lines(_SLI_DURATION)
        yield from _OPEN.lines(self._open)
        yield from _IN_FLIGHT.lines(self._in_flight)
        stored = [each.collection for each in server.registry if "watch" in each.kind.verbs]
        yield from _OBJECTS.lines({(each.name,): len(each) for each in stored})
        remote = [api for api in server.registry.peek_all(APIService) if api.spec.service]
        yield from _UNAVAILABLE.lines(
            {(api.metadata.name,): int(not conditions.is_true(api.status.conditions, "Available")) for api in remote}
        )
        yield from self._flow_control.metrics()
        gates = gates_of(server.level.minor).items()
        yield from _GATES.lines(
            {(name, gate.stage.upper().removesuffix("GA")): int(server.level.has(name)) for name, gate in gates}
        )
        yield _REVISION.line(server.store.revision)
