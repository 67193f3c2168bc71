"""ComponentStatus: the forerunner of the health paths, which `kubectl get cs` still asks for."""

from wherry.api.types.core import ComponentCondition, ComponentStatus
from wherry.api.types.meta import ObjectMeta
from wherry.api.types.objects import resource_of
from wherry.kinds.kind import Column, Kind
from wherry.server.api import ApiServer
from wherry.store.entry import Entry

_KIND = Kind(
    ComponentStatus,
    short_names=("cs",),
    verbs=("get", "list"),
    columns=(
        Column("Status", lambda component: "Healthy" if component.conditions[0].status == "True" else "Unhealthy"),
        Column("Message", lambda component: component.conditions[0].message),
        Column("Error", lambda component: component.conditions[0].error),
    ),
)


def install(server: ApiServer) -> None:
    server.registry.add(_KIND).warning = "v1 ComponentStatus is deprecated in v1.19+"
    report_healthy(server, "etcd-0")


def report_healthy(server: ApiServer, name: str) -> None:
    """List a component of this process as healthy, in memory only. If one fails, the whole process stops."""
    healthy = ComponentCondition(type="Healthy", status="True", message="ok")
    status = resource_of(ComponentStatus).stamp(ComponentStatus(metadata=ObjectMeta(name=name), conditions=(healthy,)))
    server.registry[ComponentStatus].collection.record(name, 0, Entry(status), 0)
