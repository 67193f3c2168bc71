"""Keeps on disk what is needed to stop a pod gracefully, for times when the API cannot be asked."""

from pathlib import Path

from wherry.api.codecs import json
from wherry.api.types.core import Container, Lifecycle, Pod, PodSpec, PodStatus
from wherry.api.types.meta import ObjectMeta
from wherry.kubelet.layout import Layout


def _file(layout: Layout, uid: str) -> Path:
    return layout.pods / uid / "termination.json"


def _trimmed(container: Container) -> Container:
    return Container(
        name=container.name,
        ports=container.ports,
        restart_policy=container.restart_policy,
        lifecycle=Lifecycle(pre_stop=container.lifecycle.pre_stop) if container.lifecycle else None,
    )


def record(layout: Layout, pod: Pod, host_ip: str) -> None:
    """Write the pod's preStop hooks, the order of its sidecars, its priority and its grace period."""
    spec = PodSpec(
        containers=tuple(map(_trimmed, pod.spec.containers)),
        init_containers=tuple(map(_trimmed, pod.spec.init_containers)),
        priority=pod.spec.priority,
        termination_grace_period_seconds=pod.spec.termination_grace_period_seconds,
    )
    file = _file(layout, pod.metadata.uid)
    file.parent.mkdir(exist_ok=True)
    draft = file.with_suffix(".new")
    draft.write_bytes(json.encode(Pod(spec=spec, status=PodStatus(host_ip=host_ip))))
    draft.replace(file)


def recorded(layout: Layout, metadata: ObjectMeta) -> Pod:
    """Return as much of the pod as `record` wrote. Without a record, it has no hooks and the default grace period."""
    try:
        content = _file(layout, metadata.uid).read_bytes()
    except FileNotFoundError:
        content = b""
    pod = json.decode(content or b"{}", Pod)  # A power cut can leave a new file empty.
    return pod.replace(kind="Pod", api_version="v1", metadata=metadata)
