"""Reads a container's log, and runs commands in it, through the kubelet of its node as the API server does."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from wherry.api.codecs import json
from wherry.api.errors import ApiError, bad_request, from_status
from wherry.api.types.core import Node, Pod
from wherry.api.types.meta import Status
from wherry.assembly.control_plane import ControlPlane

_UPGRADE = "Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: v4.channel.k8s.io\r\n"
_CHUNK = 2**15


@dataclass(frozen=True)
class ExecResult:
    """What a command in a container has printed, as text, and its exit code."""

    stdout: str
    stderr: str
    code: int


async def _request(
    plane: ControlPlane, route: str, pod: Pod, container: str | None, query: str, headers: str = ""
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Send a request about a container, and return the connection after the reply's head. Raises ApiError."""
    names, name = [each.name for each in pod.spec.containers], pod.metadata.name
    container = container or pod.metadata.annotations.get("kubectl.kubernetes.io/default-container")
    if not container and len(names) > 1:
        raise bad_request(f"pod {name} has several containers. Pass container= with one of: {', '.join(names)}")
    if not pod.spec.node_name:
        raise bad_request(f"pod {name} has no node yet, and so no container")
    node = await plane.client.get(Node, pod.spec.node_name)
    path = "/".join(quote(part, safe="") for part in (route, *pod.key, container or names[0]))
    version = "1.1" if headers else "1.0"  # In HTTP/1.0 the reply is not chunked, and ends with the connection.
    reader, writer = await plane.dial(node)
    try:
        writer.write(f"GET /{path}?{query} HTTP/{version}\r\nHost: {node.metadata.name}\r\n{headers}\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        if head.split()[1] in (b"101", b"200"):
            return reader, writer
        length = head.lower().partition(b"\r\ncontent-length:")[2].partition(b"\r\n")[0]
        body = await reader.readexactly(int(length or 0))
        if body.startswith(b"{"):
            raise from_status(json.decode(body, Status))
        raise ApiError(int(head.split()[1]), body.decode(errors="replace"))
    except BaseException:
        writer.close()
        raise


async def read_log(plane: ControlPlane, pod: Pod, container: str | None, *, previous: bool) -> str:
    reader, writer = await _request(plane, "containerLogs", pod, container, f"previous={previous}")
    with closing(writer):
        return (await reader.read()).decode(errors="replace")


def check_command(command: Sequence[str]) -> None:
    if isinstance(command, str) or not command or not all(isinstance(word, str) for word in command):
        raise TypeError(f'a command is a list of words, such as ["sh", "-c", "ls /"], not {command!r}')


async def execute(
    plane: ControlPlane, pod: Pod, container: str | None, command: Sequence[str], stdin: bytes | None
) -> ExecResult:
    from wherry.wire.spdy import Session

    flags = [("output", "1"), ("error", "1"), ("input", "0" if stdin is None else "1")]
    query = urlencode([*flags, *(("command", word) for word in command)])
    reader, writer = await _request(plane, "exec", pod, container, query, _UPGRADE)
    session = Session(reader, writer)

    async def send(stream: int, data: bytes) -> None:
        for at in range(0, len(data), _CHUNK):
            await session.send(stream, data[at : at + _CHUNK])
        await session.end(stream)

    with closing(writer):
        received = {await session.open("streamtype", name): bytearray() for name in ("error", "stdout", "stderr")}
        sending = None if stdin is None else asyncio.create_task(send(await session.open("streamtype", "stdin"), stdin))
        try:
            async for stream, data in session.received():
                received.get(stream, bytearray()).extend(data)
        finally:
            if sending:
                sending.cancel()
    outcome, stdout, stderr = map(bytes, received.values())
    return ExecResult(stdout.decode(errors="replace"), stderr.decode(errors="replace"), _exit_code(outcome))


def _exit_code(outcome: bytes) -> int:
    if not outcome:
        raise ApiError(502, "the connection to the node ended before the command did")
    status = json.decode(outcome, Status)
    if status.status == "Success":
        return 0
    if status.reason == "NonZeroExitCode" and status.details:
        return int(status.details.causes[0].message)
    raise ApiError(status.code or 500, status.message)
