"""Reads a container's log from the kubelet of its node, as the API server does."""

from urllib.parse import quote

from wherry.api.codecs import json
from wherry.api.errors import bad_request, from_status
from wherry.api.types.core import Node, Pod
from wherry.api.types.meta import Status
from wherry.assembly.control_plane import ControlPlane


async def read(plane: ControlPlane, pod: Pod, container: str | None, *, previous: bool) -> str:
    names, name = [each.name for each in pod.spec.containers], pod.metadata.name
    container = container or pod.metadata.annotations.get("kubectl.kubernetes.io/default-container")
    if not container and len(names) > 1:
        raise bad_request(f"pod {name} has several containers. Pass container= with one of: {', '.join(names)}")
    if not pod.spec.node_name:
        raise bad_request(f"pod {name} has no node yet, and so no log")
    node = await plane.client.get(Node, pod.spec.node_name)
    path = "/".join(quote(part, safe="") for part in ("containerLogs", *pod.key, container or names[0]))
    reader, writer = await plane.nodes.dial(node)
    try:  # In HTTP/1.0 the reply is not chunked, and ends with the connection.
        writer.write(f"GET /{path}?previous={previous} HTTP/1.0\r\nHost: {node.metadata.name}\r\n\r\n".encode())
        head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    finally:
        writer.close()
    if head.split()[1:2] != [b"200"]:
        raise from_status(json.decode(body, Status))
    return body.decode(errors="replace")
