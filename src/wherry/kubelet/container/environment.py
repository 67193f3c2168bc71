"""Works out a container's environment variables."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence

from wherry.api.quantity import Quantity
from wherry.api.types.core import (
    ConfigMap,
    EnvVarSource,
    FileKeySelector,
    HostIP,
    Pod,
    PodIP,
    Secret,
    Service,
    VolumeMount,
)
from wherry.client.informer import Informer
from wherry.kubelet.container import env_files
from wherry.kubelet.container.sources import Missing, Sources, field_value, resource_value
from wherry.kubelet.container.state import AnyContainer, SyncError

# Of a volume's name and a path in it. It raises OSError, and returns None for a file that nothing has simulated.
FileReader = Callable[[str, str], Awaitable[bytes | None]]
_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace references to variables.

    `$(NAME)` stays as it is if there is no such variable, and `$$` is a dollar sign.
    """
    return _REFERENCE.sub(lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text)


async def environment(
    pod: Pod,
    container: AnyContainer,
    sources: Sources,
    allocatable: Mapping[str, Quantity],
    services: Iterable[Service],
    read_file: FileReader | None = None,
) -> dict[str, str]:
    """Return the variables. Without `read_file`, as where nothing runs that could write one, files give none."""
    variables = {name: value for service in services for name, value in service_variables(service)}
    try:
        for source in container.env_from:
            for of, reference in ((ConfigMap, source.config_map_ref), (Secret, source.secret_ref)):
                data = await sources.data(of, reference.name, reference.optional, binary=False) if reference else {}
                variables |= {source.prefix + key: value.decode(errors="replace") for key, value in data.items()}
        for variable in container.env:
            if not variable.value_from:
                variables[variable.name] = expand(variable.value, variables)
            elif selector := variable.value_from.file_key_ref:
                if read_file and (found := await _from_file(selector, read_file)):
                    variables[variable.name] = found
            elif (value := await _value(pod, container, variable.value_from, sources, allocatable)) is not None:
                variables[variable.name] = value
    except Missing as missing:
        raise SyncError("Failed", str(missing), "CreateContainerConfigError", awaits_change=True) from None
    return variables


async def _from_file(selector: FileKeySelector, read_file: FileReader) -> str:
    file = f'{selector.path} in the volume "{selector.volume_name}"'
    try:
        content = await read_file(selector.volume_name, selector.path)
        if content is None:
            return ""
        value = env_files.value_of(content.decode(errors="replace"), selector.key)
    except (OSError, ValueError) as error:
        raise SyncError("Failed", f"couldn't parse env file {file}: {error}", "CreateContainerConfigError") from None
    if not value and not selector.optional:
        message = f'environment variable key "{selector.key}" not found in file {file}'
        raise SyncError("Failed", message, "CreateContainerConfigError")
    return value


async def _value(
    pod: Pod, container: AnyContainer, source: EnvVarSource, sources: Sources, allocatable: Mapping[str, Quantity]
) -> str | None:
    if source.field_ref:
        return field_value(pod, source.field_ref)
    if source.resource_field_ref:
        return resource_value(pod, source.resource_field_ref, allocatable, container.name)
    selector = source.config_map_key_ref or source.secret_key_ref
    if not selector:
        return None
    of = ConfigMap if source.config_map_key_ref else Secret
    data = await sources.data(of, selector.name, selector.optional, binary=False)
    if selector.key in data:
        return data[selector.key].decode(errors="replace")
    if selector.optional:
        return None
    raise Missing(f"couldn't find key {selector.key} in {of.__name__} {pod.metadata.namespace}/{selector.name}")


def with_addresses(pod: Pod, host_ips: Sequence[str], ips: Sequence[str]) -> Pod:
    """Return the pod with these addresses in its status. The API may not have heard of them yet."""
    status = pod.status.replace(
        host_ip=host_ips[0],
        host_ips=tuple(HostIP(ip=each) for each in host_ips),
        pod_ip=ips[0] if ips else "",
        pod_ips=tuple(PodIP(ip=ip) for ip in ips),
    )
    return pod.replace(status=status)


def sub_path_of(mount: VolumeMount, variables: Mapping[str, str]) -> str:
    """Return the part of its volume that a mount shows. Raises OSError."""
    if not mount.sub_path_expr:
        return mount.sub_path
    path = expand(mount.sub_path_expr, {name: value for name, value in variables.items() if value})
    if "$(" in path:
        raise OSError(f"a variable in {mount.sub_path_expr} has no value")
    return path


def sub_path_failure(mount: VolumeMount, error: OSError) -> SyncError:
    message = f'failed to prepare subPath for volumeMount "{mount.name}": {error}'
    return SyncError("Failed", message, "CreateContainerConfigError")


def linked_services(pod: Pod, services: Informer[Service]) -> list[Service]:
    """Return the Services for which a pod gets variables."""
    own = services.in_namespace(pod.metadata.namespace) if pod.spec.enable_service_links is not False else []
    return [*filter(None, [services.get("kubernetes", "default")]), *own]


def service_variables(service: Service) -> Iterator[tuple[str, str]]:
    """Yield a Service's variables: Kubernetes' own, and those that Docker's links had."""
    ip = service.spec.cluster_ip
    ports = service.spec.ports
    if ip in ("", "None") or not ports:
        return
    name = _variable(service.metadata.name)
    host = f"[{ip}]" if ":" in ip else ip
    yield f"{name}_SERVICE_HOST", ip
    yield f"{name}_SERVICE_PORT", str(ports[0].port)
    for port in ports:
        protocol = port.protocol or "TCP"
        url = f"{protocol.lower()}://{host}:{port.port}"
        link = f"{name}_PORT_{port.port}_{protocol}"
        if port.name:
            yield f"{name}_SERVICE_PORT_{_variable(port.name)}", str(port.port)
        if port is ports[0]:
            yield f"{name}_PORT", url
        yield link, url
        yield f"{link}_PROTO", protocol.lower()
        yield f"{link}_PORT", str(port.port)
        yield f"{link}_ADDR", ip


def _variable(name: str) -> str:
    return name.upper().replace("-", "_")
