"""The kubelet's HTTP routes: logs, streams and measurements."""

import asyncio
import base64
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from datetime import timedelta
from itertools import chain

from aiohttp import web
from yarl import URL

from wherry.api.codecs import json
from wherry.api.errors import ApiError, bad_request
from wherry.api.values import Time
from wherry.kubelet.container.runtime import LogEntry, LogQuery, RuntimeFailure
from wherry.kubelet.container.state import ContainerInstance, containers_of, statuses_of
from wherry.kubelet.container.terminal import StreamOptions
from wherry.kubelet.images.references import SANDBOX_IMAGE, full_name
from wherry.kubelet.kubelet import Kubelet
from wherry.kubelet.metrics import pod_counts, probe_metrics, resource_metrics
from wherry.kubelet.pods.pod_workers import PodWorker
from wherry.kubelet.streaming import port_forward, remote_command
from wherry.wire.relay import relay
from wherry.wire.scraping import HEALTH, process_lines, send_page
from wherry.wire.zpages import ZPages

# The runtime needs only these of a client's headers, and must never see its credentials.
_STREAM_HEADERS = ("sec-websocket-", "x-stream-protocol-version")
_BINARY = "binary.k8s.io"
_BASE64 = "base64.binary.k8s.io"


class KubeletServer:
    """Serves all the kubelets of a process. The Host header names the node. It trusts its caller."""

    def __init__(self, kubelets: Mapping[str, Kubelet]) -> None:
        self._kubelets = kubelets

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if kubelet := self._kubelets.get(request.host.partition(":")[0]):
            return await answer(kubelet, request)
        return refusal(ApiError(503, f"the kubelet of node {request.host} is not running"))


async def answer(kubelet: Kubelet, request: web.BaseRequest) -> web.StreamResponse:
    route, *words = request.rel_url.parts[1:] or ("",)
    try:
        if (route, len(words)) not in ROUTES:
            raise ApiError(404, f"a node has nothing at {request.path}")
        await kubelet.observe_steady_pods()
        return await ROUTES[route, len(words)](kubelet, request, *words)
    except RuntimeFailure as failure:
        return refusal(ApiError(400 if kubelet.runtime.is_simulated else 500, str(failure)))
    except ApiError as error:
        return refusal(error)


def refusal(error: ApiError) -> web.Response:
    return _json(error.status(), error.code)


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(status=status, body=json.encode(value), content_type="application/json")


def _flag(request: web.BaseRequest, name: str) -> bool:
    return request.query.get(name, "").lower() in ("1", "true")


def _count(request: web.BaseRequest, name: str) -> int | None:
    text = request.query.get(name)
    if text is not None and not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise bad_request(f"{name} must be a whole number that is not negative, not {text!r}")
    return None if text is None else int(text)


def _worker(kubelet: Kubelet, namespace: str, name: str) -> PodWorker:
    if worker := kubelet.worker(namespace, name):
        return worker
    raise ApiError(404, f'pod "{name}" is not on node {kubelet.settings.name}')


def _instances(worker: PodWorker, container: str) -> list[ContainerInstance]:
    if container not in (each.name for each in containers_of(worker.pod)):
        raise ApiError(404, f'container "{container}" is not in pod "{worker.pod.metadata.name}"')
    instances = worker.state.observed.instances.get(container, ()) if worker.state else ()
    return [instance for instance in instances if instance.started_at or instance.finished_at]


def _logged_instance(worker: PodWorker, container: str, previous: bool) -> ContainerInstance:
    instances = _instances(worker, container)
    subject = f'container "{container}" in pod "{worker.pod.metadata.name}"'
    status = next((each for each in statuses_of(worker.pod.status) if each.name == container), None)
    waiting = status.state.waiting if status else None
    if previous:  # Between two instances, the one that has just ended is both the present and the previous one.
        instances = instances if waiting and instances and not instances[0].is_running else instances[1:]
        if not instances:
            raise bad_request(f"previous terminated {subject} not found")
    if not instances:
        raise bad_request(f"{subject} is waiting to start: {waiting.reason if waiting else 'ContainerCreating'}")
    return instances[0]


def _log_query(kubelet: Kubelet, request: web.BaseRequest) -> LogQuery:
    since = None
    if seconds := _count(request, "sinceSeconds"):
        since = kubelet.tasks.clock.now() - timedelta(seconds=min(seconds, 2**31))
    elif text := request.query.get("sinceTime"):
        try:
            since = Time.parse(text)
        except ValueError as error:
            raise bad_request(f"sinceTime: {error}") from None
    return LogQuery(follow=_flag(request, "follow"), since=since, tail_lines=_count(request, "tailLines"))


async def _logs(kubelet: Kubelet, request: web.BaseRequest, namespace: str, pod: str, name: str) -> web.StreamResponse:
    worker = _worker(kubelet, namespace, pod)
    instance = _logged_instance(worker, name, _flag(request, "previous"))
    query = _log_query(kubelet, request)
    texts = _log_text(worker.runtime.logs(instance, query), _count(request, "limitBytes"), _flag(request, "timestamps"))
    socket = web.WebSocketResponse(protocols=(_BINARY, _BASE64))
    response = socket if socket.can_prepare(request) else web.StreamResponse(headers={"Content-Type": "text/plain"})
    await response.prepare(request)
    async with aclosing(texts):
        async for text in texts:
            if response is not socket:
                await response.write(text)
            elif socket.ws_protocol == _BASE64:
                await socket.send_str(base64.b64encode(text).decode())
            else:
                await socket.send_bytes(text)
    return response


async def _log_text(
    batches: AsyncGenerator[Sequence[LogEntry], None], bytes_left: int | None, stamped: bool
) -> AsyncGenerator[bytes, None]:
    at_line_start = True
    async with aclosing(batches):
        async for batch in batches:
            text = bytearray()
            for entry in batch:
                if stamped and at_line_start:
                    text += entry.time.encode() + b" "
                text += entry.text
                at_line_start = entry.text.endswith(b"\n")
            yield bytes(text[:bytes_left])
            if bytes_left is not None and (bytes_left := bytes_left - len(text)) <= 0:
                return


async def _stream(
    kubelet: Kubelet, request: web.BaseRequest, namespace: str, pod: str, name: str
) -> web.StreamResponse:
    worker = _worker(kubelet, namespace, pod)
    tty = _flag(request, "tty")
    instance = next((instance for instance in _instances(worker, name) if instance.is_running), None)
    if not instance:
        raise bad_request(f'container "{name}" in pod "{pod}" is not running')
    is_exec = request.rel_url.parts[1] == "exec"
    stream = StreamOptions(
        command=tuple(request.query.getall("command", ())) if is_exec else (),
        stdin=_flag(request, "input"),
        stdout=_flag(request, "output"),
        stderr=_flag(request, "error") and not tty,
        tty=tty,
    )
    if is_exec and not stream.command:
        raise bad_request("exec needs a command")
    if not (stream.stdin or stream.stdout or stream.stderr):
        raise bad_request("ask for at least one of stdin, stdout and stderr")
    target = await worker.runtime.stream(instance, stream)
    return await (
        _connect(request, target) if isinstance(target, str) else remote_command.serve(request, stream, target)
    )


async def _port_forward(kubelet: Kubelet, request: web.BaseRequest, namespace: str, pod: str) -> web.StreamResponse:
    words = [word for listed in request.query.getall("port", ()) for word in listed.split(",")]
    if not all(word.isdecimal() and len(word) <= 5 and 0 < int(word) < 2**16 for word in words):
        raise bad_request(f"ports are numbers from 1 to 65535, not {','.join(words)}")
    ports = list(map(int, words))
    target = await _worker(kubelet, namespace, pod).runtime.port_forward(ports)
    return await (_connect(request, target) if isinstance(target, str) else port_forward.serve(request, ports, target))


async def _connect(request: web.BaseRequest, address: str) -> web.StreamResponse:
    if "Upgrade" not in request.headers:
        raise bad_request("Upgrade request required")
    url = URL(address)
    try:
        reader, writer = await asyncio.open_connection(url.host, url.port)
    except OSError as error:
        raise RuntimeFailure(f"cannot reach the runtime's streams: {error}") from None
    headers = [pair for pair in request.headers.items() if pair[0].lower().startswith(_STREAM_HEADERS)]
    return await relay(request, reader, writer, url.raw_path_qs, [("Host", url.raw_authority), *headers])


async def _pods(kubelet: Kubelet, _request: web.BaseRequest, _slash: str = "") -> web.Response:
    return _json({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": kubelet.stored_pods()})


async def _running_pods(kubelet: Kubelet, _request: web.BaseRequest, _slash: str = "") -> web.Response:
    items = [
        {
            "metadata": {"name": pod.metadata.name, "namespace": pod.metadata.namespace, "uid": pod.metadata.uid},
            "spec": {
                "containers": [
                    {"name": instance.name, "image": instance.image, "resources": {}} for instance in instances
                ]
            },
            "status": {},
        }
        for pod, instances in kubelet.running_pods()
    ]
    return _json({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": items})


async def _images(kubelet: Kubelet, request: web.BaseRequest) -> web.Response:
    """List the node's images, after it has loaded the archive of a POST or removed the image that a DELETE names."""
    images = kubelet.runtime.images()
    if request.method == "POST":
        if not request.can_read_body:
            raise bad_request("send the image's archive as the body")
        await images.load(request.content.iter_chunked(2**20))
    elif request.method == "DELETE":
        name = full_name(request.query.get("name", ""))
        if not name or name == SANDBOX_IMAGE:
            raise bad_request("name the image to remove, which cannot be that of the sandboxes")
        await images.remove(name)
    return _json(await images.listed())


async def _health(_kubelet: Kubelet, _request: web.BaseRequest) -> web.Response:
    return web.Response(text="ok")


async def _kubelet_metrics(kubelet: Kubelet, request: web.BaseRequest) -> web.StreamResponse:
    counts = pod_counts(kubelet.settings.name, kubelet.stored_pods())
    of_runtime = await kubelet.runtime.metrics()
    return await send_page(
        request, chain(counts, of_runtime, await kubelet.tasks.metrics.scrape(), process_lines(kubelet.level))
    )


async def _further_metrics(kubelet: Kubelet, request: web.BaseRequest, page: str) -> web.StreamResponse:
    lines: Iterable[str]
    match page:
        case "cadvisor":
            lines = await kubelet.runtime.cadvisor()
        case "probes":
            lines = probe_metrics(kubelet.probe_results())
        case "resource":
            lines = resource_metrics(await kubelet.runtime.summary())
        case "slis":
            lines = HEALTH.lines({("ping", "healthz"): 1})  # A fault in any task ends the process.
        case _:
            raise ApiError(404, f"under /metrics a node has cadvisor, probes, resource and slis, but not {page}")
    return await send_page(request, lines)


async def _stats(kubelet: Kubelet, request: web.BaseRequest, _name: str) -> web.Response:
    if request.path == "/stats/summary":
        return _json(await kubelet.runtime.summary())
    raise ApiError(404, f"a node has /stats/summary, but not {request.path}")


async def _node_logs(kubelet: Kubelet, request: web.BaseRequest, _slash: str = "") -> web.Response:
    if not (kubelet.settings.answers_log_queries and kubelet.level.has("NodeLogQuery")):
        raise ApiError(404, "a node serves the machine's logs from 1.36 on, if its kubelet has enableSystemLogQuery")
    from wherry.kubelet.node_logs import logs_for

    logs = await logs_for(request.query.getall("query", []), request.query)
    return web.Response(body=logs, content_type="text/plain", charset="utf-8")


async def _z_page(kubelet: Kubelet, request: web.BaseRequest) -> web.StreamResponse:
    served = [name for name in ("flagz", "statusz") if kubelet.level.has(f"Component{name.title()}")]
    if request.path[1:] not in served:
        raise ApiError(404, f"a node has nothing at {request.path}")
    pages = ZPages("kubelet", kubelet.level, ("healthz", "metrics", *served), kubelet.started_at)
    pages.flags |= kubelet.settings.flags
    return await (pages.flagz if request.path == "/flagz" else pages.statusz)(request)


# By the first segment of the path, and the number of segments that follow.
ROUTES: Mapping[tuple[str, int], Callable[..., Awaitable[web.StreamResponse]]] = {
    ("containerLogs", 3): _logs,
    ("exec", 3): _stream,
    ("attach", 3): _stream,
    ("portForward", 2): _port_forward,
    ("pods", 0): _pods,
    ("pods", 1): _pods,
    ("runningpods", 0): _running_pods,
    ("runningpods", 1): _running_pods,
    ("images", 0): _images,
    ("healthz", 0): _health,
    ("logs", 0): _node_logs,
    ("logs", 1): _node_logs,
    ("flagz", 0): _z_page,
    ("statusz", 0): _z_page,
    ("stats", 1): _stats,
    ("metrics", 0): _kubelet_metrics,
    ("metrics", 1): _further_metrics,
}
