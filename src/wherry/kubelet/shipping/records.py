"""Turns a log's lines into records, and records into JSON lines or OTLP."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

import msgspec

from wherry.api.values import Json
from wherry.kubelet.cri.logs import parse

# OpenTelemetry's names for the labels.
_ATTRIBUTES = {
    "source": "wherry.log.source",
    "node": "k8s.node.name",
    "namespace": "k8s.namespace.name",
    "pod": "k8s.pod.name",
    "uid": "k8s.pod.uid",
    "container": "k8s.container.name",
    "stream": "log.iostream",
}


class LogRecord(NamedTuple):
    time: str  # RFC 3339, in UTC, with nine digits after the point.
    labels: Mapping[str, str]
    message: str


def records_in(block: bytes, labels: Mapping[str, str], now: datetime) -> Iterator[LogRecord]:
    """Yield the records in a block of lines.

    A line that does not tell its time as a container's does is given the present one.
    """
    present = f"{now:%Y-%m-%dT%H:%M:%S.%f}000Z"
    begun: dict[bytes, tuple[str, bytearray]] = {}  # By stream: the runtime cuts a long line into parts.

    def finished(stream: bytes) -> LogRecord:
        time, text = begun.pop(stream)
        return LogRecord(time, {**labels, "stream": stream.decode()}, text.decode(errors="replace").removesuffix("\n"))

    for line in block.removesuffix(b"\n").split(b"\n"):
        if "container" not in labels or not (entry := parse(line)):
            yield LogRecord(present, labels, line.decode(errors="replace"))
            continue
        stream = line.split(b" ", 2)[1]
        begun.setdefault(stream, (entry.time, bytearray()))[1].extend(entry.text)
        if entry.text.endswith(b"\n"):
            yield finished(stream)
    yield from map(finished, list(begun))


def as_json_lines(records: Sequence[LogRecord]) -> bytes:
    return b"".join(
        msgspec.json.encode({"time": each.time, **each.labels, "message": each.message}) + b"\n" for each in records
    )


def _attributes(labels: Mapping[str, str]) -> Json:
    return [{"key": _ATTRIBUTES[name], "value": {"stringValue": value}} for name, value in labels.items()]


def _log_record(record: LogRecord) -> Json:
    seconds = int(datetime.fromisoformat(record.time[:19] + "Z").timestamp())
    return {
        "timeUnixNano": f"{seconds}{record.time[20:29]}",
        "body": {"stringValue": record.message},
        "attributes": _attributes({name: value for name, value in record.labels.items() if name == "stream"}),
    }


def _origin(record: LogRecord) -> dict[str, str]:
    return {name: value for name, value in record.labels.items() if name != "stream"}


def as_otlp(records: Sequence[LogRecord]) -> bytes:
    """Encode records as an ExportLogsServiceRequest, in JSON."""
    logs = [
        {"resource": {"attributes": _attributes(origin)}, "scopeLogs": [{"logRecords": list(map(_log_record, group))}]}
        for origin, group in groupby(records, _origin)
    ]
    return msgspec.json.encode({"resourceLogs": logs})
