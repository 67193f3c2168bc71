"""Turns HAProxy's statistics into metrics, by Service. They start from zero in each new process."""

import csv
from collections import Counter
from collections.abc import Mapping

from wherry.metrics import Values, counter, gauge
from wherry.routing.model import Destination

COMMAND = "show stat -1 2 -1"  # Of every back end, without its servers.
UP = gauge("wherry_ingress_proxy_up", "Whether the proxy answers, while it has routes to serve.")
_SERVICE = ("backend_namespace", "backend_service")
_RESPONSES = counter("wherry_ingress_responses_total", "HTTP replies, by the class of their status.", *_SERVICE, "code")
_BY_COLUMN = {
    "scur": gauge("wherry_ingress_active_requests", "Requests and connections under way.", *_SERVICE),
    "bin": counter("wherry_ingress_received_bytes_total", "Bytes from clients.", *_SERVICE),
    "bout": counter("wherry_ingress_sent_bytes_total", "Bytes to clients.", *_SERVICE),
    "econ": counter("wherry_ingress_connection_errors_total", "Failures to reach an endpoint.", *_SERVICE),
}


def lines(table: str, destinations: Mapping[str, Destination]) -> list[str]:
    """`table` is the reply to `COMMAND`, and `destinations` says where each back end leads."""
    responses: Counter[Values] = Counter()
    totals: dict[str, Counter[Values]] = {column: Counter() for column in _BY_COLUMN}
    for row in csv.DictReader(table.removeprefix("# ").splitlines()):
        if destination := destinations.get(row["pxname"]):
            for code in ("1xx", "2xx", "3xx", "4xx", "5xx"):
                responses[*destination.service, code] += int(row[f"hrsp_{code}"] or 0)
            for column, total in totals.items():
                total[destination.service] += int(row[column] or 0)
    of_columns = (line for column, metric in _BY_COLUMN.items() for line in metric.lines(totals[column]))
    return [UP.line(1), *_RESPONSES.lines(responses), *of_columns]
