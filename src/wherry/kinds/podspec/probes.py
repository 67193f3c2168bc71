"""The rules for a container's probes and lifecycle hooks."""

from collections.abc import Iterator

from wherry.api import names
from wherry.api.causes import FieldPath
from wherry.api.remembered import passed_once
from wherry.api.types.core import Container, HTTPGetAction, LifecycleHandler, Probe
from wherry.kinds.addresses import port_number_or_name
from wherry.kinds.rules import Causes, between, non_negative, one_of, positive, text

_header_name = names.form(r"[-A-Za-z0-9]+", 2**31, "the name of a header: letters, digits and '-'")


def _http_get(action: HTTPGetAction, at: FieldPath) -> Causes:
    yield from port_number_or_name(action.port, at / "port")
    yield from one_of(action.scheme, ("HTTP", "HTTPS"), at / "scheme")
    for header in action.http_headers:
        yield from text(header.name, _header_name, at / "httpHeaders")


def _actions(handler: Probe | LifecycleHandler, grace: int, at: FieldPath) -> Iterator[tuple[str, Causes]]:
    if handler.exec:
        yield "exec", iter(() if handler.exec.command else [(at / "exec.command").required()])
    if handler.http_get:
        yield "httpGet", _http_get(handler.http_get, at / "httpGet")
    if handler.tcp_socket:
        yield "tcpSocket", port_number_or_name(handler.tcp_socket.port, at / "tcpSocket.port")
    if isinstance(handler, Probe):
        if handler.grpc:
            yield "grpc", port_number_or_name(handler.grpc.port, at / "grpc.port")
    elif handler.sleep:
        yield "sleep", between(handler.sleep.seconds, 0, grace, at / "sleep")


def _handler(handler: Probe | LifecycleHandler, grace: int, at: FieldPath) -> Causes:
    actions = list(_actions(handler, grace, at))
    if not actions:
        yield at.required("must specify a handler type, such as exec or httpGet")
        return
    first, causes = actions[0]
    yield from causes
    for field, _ in actions[1:]:
        yield (at / field).forbidden(f"may not specify more than 1 handler type, and {first} is set")


@passed_once
def _probe(probe: Probe, at: FieldPath, restarts: bool) -> Causes:
    yield from _handler(probe, 0, at)
    for field, count in (
        ("initialDelaySeconds", probe.initial_delay_seconds),
        ("timeoutSeconds", probe.timeout_seconds),
        ("periodSeconds", probe.period_seconds),
        ("successThreshold", probe.success_threshold),
        ("failureThreshold", probe.failure_threshold),
    ):
        if count < 0:
            yield from non_negative(count, at / field)
    if restarts and probe.success_threshold != 1:
        yield (at / "successThreshold").invalid("must be 1", probe.success_threshold)
    if (grace := probe.termination_grace_period_seconds) is not None:
        yield from positive(grace, at / "terminationGracePeriodSeconds")
        if not restarts:
            yield (at / "terminationGracePeriodSeconds").invalid("a readiness probe ends no container", grace)


def _probes(container: Container) -> tuple[tuple[str, Probe | None], ...]:
    return (
        ("livenessProbe", container.liveness_probe),
        ("readinessProbe", container.readiness_probe),
        ("startupProbe", container.startup_probe),
    )


def validate(container: Container, grace: int, at: FieldPath) -> Causes:
    if hooks := container.lifecycle:
        for field, hook in (("postStart", hooks.post_start), ("preStop", hooks.pre_stop)):
            if hook:
                yield from _handler(hook, grace, at / "lifecycle" / field)
    for field, probe in _probes(container):
        if probe:
            restarts = field != "readinessProbe"
            yield from _probe(probe, at / field, restarts)


def refuse(init_container: Container, at: FieldPath) -> Causes:
    for field, value in (("lifecycle", init_container.lifecycle), *_probes(init_container)):
        if value:
            yield (at / field).forbidden("may not be set for init containers without restartPolicy=Always")
