"""`AsyncCluster`: a whole cluster in memory, on the caller's event loop."""

import asyncio
import builtins
import os
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import (
    suppress,
)
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from wherry.api.codecs import json
from wherry.api.requests import Patch, PatchType, Request
from wherry.api.types.core import Pod, Service
from wherry.api.types.meta import DeleteOptions
from wherry.api.types.objects import CustomObject
from wherry.client import manifests
from wherry.client.manifests import Source
from wherry.cluster import containers, explaining, helm, nodes, requests, snapshots
from wherry.cluster.base import SETTLE_SECONDS, WAIT_SECONDS, ClusterBase, Plain, plain
from wherry.cluster.containers import ExecResult
from wherry.cluster.devices import Devices
from wherry.cluster.helm import Values
from wherry.cluster.network import Address, service_key
from wherry.cluster.node import AsyncNode
from wherry.cluster.operator import AsyncOperator, Word, supervise
from wherry.cluster.snapshots import Snapshot
from wherry.cluster.waiting import Wait
from wherry.extensions.simulation.life_cycle import LifeCycle
from wherry.server.egress.outbound import Target
from wherry.server.request_log import LoggedRequest
from wherry.tasks import first_of

if TYPE_CHECKING:
    from wherry.explain.explanation import Explanation
    from wherry.explain.history import History
    from wherry.whatif.answer import Answer

Labels = str | Mapping[str, str]
PatchKind = Literal["strategic", "merge", "json"]
_PATCH_TYPES = {"strategic": PatchType.STRATEGIC, "merge": PatchType.MERGE, "json": PatchType.JSON}
__tracebackhide__ = True  # From the reports of pytest.


def _selector(labels: Labels) -> str:
    return labels if isinstance(labels, str) else ",".join(f"{key}={value}" for key, value in labels.items())


def _archive_at(path: Word) -> Path:
    if not Path(path).is_file():
        raise FileNotFoundError(
            f"there is no file {path}. Make one with `docker save`, or `wherry image pack --output`"
        )
    return Path(path).resolve()


class _Done:
    """The result of a method that has already taken effect, for a caller who awaits it anyway."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


class AsyncCluster(ClusterBase):
    """`Cluster` for `async with`, with the same arguments and methods."""

    @property
    def kubeconfig(self) -> Path:
        return self._access.kubeconfig

    async def kubeconfig_for(
        self, user: str | None = None, *, groups: Sequence[str] = (), service_account: str | None = None
    ) -> Path:
        async with self._calling():
            return await self._access.kubeconfig_for(user, groups, service_account)

    async def route(self, service: str, port: int) -> None:
        namespace, name = service_key(service)
        if not 0 < port < 65536:
            raise ValueError(f"port must be between 1 and 65535, not {port}")
        async with self._calling():
            self._plane.server.outbound.route(namespace, name, Target("127.0.0.1", port))

    async def connect(self, service: str, port: int | str) -> Address:
        namespace, name = service_key(service)
        await self._settle_briefly()
        async with self._calling() as client:
            return self._network.of_service(await client.get(Service, name, namespace), port)

    async def run(
        self,
        command: Sequence[Word],
        *,
        service_account: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Word | None = None,
        name: str | None = None,
    ) -> AsyncOperator:
        supervisor = self._supervisor = self._supervisor or supervise(self._in_memory("run"), self._seed, self._network)
        async with self._calling():
            await supervisor.prepare()
            program = supervisor.program(command, env or {}, cwd or "", name)
            process = supervisor.add(program, *await self._access.for_operator(program.name, service_account))
        self._plane.server.authorizer.needs.setdefault(process.user, {})
        operator = AsyncOperator(self, process)
        await operator.start()
        return operator

    async def apply(self, source: Source) -> builtins.list[Plain]:
        is_built = manifests.is_kustomization(source)
        return await self._apply(
            await asyncio.to_thread(manifests.load, source) if is_built else manifests.load(source)
        )

    async def helm(
        self,
        chart: Word,
        *,
        values: Values | None = None,
        name: str | None = None,
        namespace: str = "default",
        wait: bool = False,
        timeout: float = SETTLE_SECONDS,
    ) -> str:
        self._from_outside("helm")
        async with self._calling():
            chart = os.fspath(chart)
            return await helm.install(self.kubeconfig, chart, name, namespace, values, wait=wait, seconds=timeout)

    async def create(self, source: Source) -> Plain:
        if len(loaded := manifests.load(source)) != 1:
            raise ValueError(f"create takes one object, not {len(loaded)}. For more, use apply")
        return (await self._apply(loaded, creates=True))[0]

    async def get(self, kind: str, name: str, namespace: str = "default") -> Plain:
        async with self._calling() as client:
            return plain(await client.get(self._resolve(kind), name, namespace))

    async def list(
        self, kind: str, namespace: str | None = None, *, labels: Labels = "", fields: str = ""
    ) -> builtins.list[Plain]:
        async with self._calling() as client:
            listing = await client.list(self._resolve(kind), namespace or "", labels=_selector(labels), fields=fields)
            return [plain(obj) for obj in listing.items]

    async def patch(
        self,
        kind: str,
        name: str,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        namespace: str = "default",
        *,
        subresource: str = "",
        type: PatchKind | None = None,
    ) -> Plain:
        if isinstance(patch, str | bytes) or (type and type not in _PATCH_TYPES):
            raise ValueError("a patch is a dict or a list of operations, and its type strategic, merge or json")
        document = json.parse(json.encode(patch))
        async with self._calling() as client:
            resource = self._resolve(kind)
            usual = (
                "json" if not isinstance(document, dict) else "merge" if resource.type is CustomObject else "strategic"
            )
            change = Patch(_PATCH_TYPES[type or usual], document)
            request = Request("patch", resource, namespace, name, subresource, patch=change, field_validation="Strict")
            return plain(await client.send(request))

    async def delete(self, kind: str, name: str, namespace: str = "default") -> None:
        options = DeleteOptions(propagation_policy="Background")
        async with self._calling() as client:
            await client.send(Request("delete", self._resolve(kind), namespace, name, deletion=options))

    async def logs(
        self, pod: str, namespace: str = "default", *, container: str | None = None, previous: bool = False
    ) -> str:
        async with self._calling() as client:
            return await containers.read_log(
                self._plane, await client.get(Pod, pod, namespace), container, previous=previous
            )

    async def exec(
        self,
        pod: str,
        command: Sequence[str],
        namespace: str = "default",
        *,
        container: str | None = None,
        stdin: str | bytes | None = None,
        timeout: float = WAIT_SECONDS,
    ) -> ExecResult:
        containers.check_command(command)
        data = stdin.encode() if isinstance(stdin, str) else stdin
        await self._settle_briefly()
        async with self._calling() as client:
            found = await client.get(Pod, pod, namespace)
            try:
                async with asyncio.timeout(timeout):
                    return await containers.execute(self._plane, found, container, command, data)
            except TimeoutError:
                opening = f"{list(command)} in Pod {namespace}/{pod} did not end in {timeout:g} seconds."
                raise TimeoutError(f"{opening}\n\n{self._about_the_clock()}".rstrip()) from None

    def image(
        self,
        pattern: str,
        *,
        pull_error: str | None = None,
        platforms: Iterable[str] = (),
        starts_in: float = 0,
        stops_in: float = 0,
        exits: int | None = None,
        runs_for: float | None = None,
    ) -> Awaitable[None]:
        life = LifeCycle(
            pull_error=pull_error,
            platforms=tuple(platforms),
            starts_in=starts_in,
            stops_in=stops_in,
            exits=exits,
            runs_for=runs_for,
        )
        self._describe(pattern, life)
        return _Done()

    async def load_image(self, path: Word) -> builtins.list[str]:
        archive = _archive_at(path)
        async with self._calling():
            return await asyncio.to_thread(self._real_nodes.machine.load_image, archive) if self._real_nodes else []

    def node(self, name: str) -> AsyncNode:
        nodes.check_own(self._plane, name)
        return AsyncNode(self, name)

    async def add_node(
        self,
        name: str | None = None,
        *,
        cpu: str | float | None = None,
        memory: str | int | None = None,
        labels: Mapping[str, str] | None = None,
        taints: Iterable[str | Mapping[str, Any]] = (),
        capacity: Mapping[str, str | float] | None = None,
        devices: Devices | None = None,
        os: Literal["linux", "windows"] | None = None,
        arch: str | None = None,
    ) -> AsyncNode:
        amounts = {"cpu": cpu, "memory": memory, **(capacity or {})}
        labels = nodes.with_platform(labels or {}, os, arch)
        async with self._calling() as client:
            return AsyncNode(self, await nodes.add(self._plane, client, name, labels, taints, amounts, devices or {}))

    @overload
    async def wait(
        self,
        kind: str,
        name: str,
        namespace: str = ...,
        *,
        condition: str | None = ...,
        until: Callable[[Plain], object] | None = ...,
        gone: bool = ...,
        timeout: float = ...,
    ) -> Plain: ...

    @overload
    async def wait(
        self,
        kind: str,
        name: None = ...,
        namespace: str = ...,
        *,
        labels: Labels = ...,
        count: int | None = ...,
        condition: str | None = ...,
        until: Callable[[Plain], object] | None = ...,
        gone: bool = ...,
        timeout: float = ...,
    ) -> builtins.list[Plain]: ...

    async def wait(
        self,
        kind: str,
        name: str | None = None,
        namespace: str = "default",
        *,
        labels: Labels = "",
        count: int | None = None,
        condition: str | None = None,
        until: Callable[[Plain], object] | None = None,
        gone: bool = False,
        timeout: float = WAIT_SECONDS,
    ) -> Plain | builtins.list[Plain]:
        plane = self._from_outside("wait")
        async with self._calling():
            resource = self._resolve(kind)
            namespace = namespace if resource.namespaced else ""
            runner, selector = plane.functions.runner, _selector(labels)
            waiting = Wait(runner, resource, namespace, name, selector, count, condition, until, gone)
            timeout = self._player.patience(timeout) if self._player else timeout
            await self._wait_for(waiting.run(plane.client, timeout))
            if not (waiting.is_over or self._function_failure().is_set()):  # Or that is raised on the way out.
                opening = f"waited {timeout:g} seconds for {waiting.subject()}, but {waiting.obstacle().rstrip('.')}."
                example = waiting.example()
                why = await explaining.why_or_refusal(plane, resource, example, namespace) if example else ""
                parts = opening, self._about_the_clock(), waiting.last_seen(), why
                raise TimeoutError("\n\n".join(filter(None, parts)))
            return cast("Plain | builtins.list[Plain]", waiting.result())

    async def why(self, kind: str, name: str, namespace: str = "default") -> "Explanation":
        async with self._calling():
            return await explaining.why(self._plane, self._resolve(kind), name, namespace)

    async def history(self, kind: str, name: str, namespace: str = "default") -> "History":
        async with self._calling():
            return await explaining.history(self._plane, self._resolve(kind), name, namespace)

    async def requests(
        self,
        *,
        user: str | None = None,
        verb: str | None = None,
        kind: str | None = None,
        name: str | None = None,
        namespace: str | None = None,
        subresource: str | None = None,
        code: int | None = None,
    ) -> builtins.list[LoggedRequest]:
        async with self._calling():
            fields = {"verb": verb, "name": name, "namespace": namespace, "subresource": subresource, "code": code}
            return requests.matching(self._plane.server, user, kind, **fields)

    async def snapshot(self) -> Snapshot:
        plane = self._in_memory("snapshot")
        await self.settle()
        return snapshots.take(plane)

    async def what_if(
        self,
        *,
        apply: Source = (),
        delete: Source = (),
        scale: Mapping[str, int] | None = None,
        drain: str | Iterable[str] = (),
        lose: str | Iterable[str] = (),
        lose_each: str = "",
        namespace: str = "",
    ) -> "Answer":
        from wherry.whatif import asking
        from wherry.whatif.change import change_of

        plane = self._from_outside("what_if")
        change = change_of(
            apply=apply, delete=delete, scale=scale, drain=drain, lose=lose, lose_each=lose_each, namespace=namespace
        )
        await self._catch_up(True)
        contents = snapshots.contents_of(plane, plane.server.store.contents(), self.now)
        question = asking.Question.of(contents, change, dict(plane.server.outbound.routes))
        return await asyncio.to_thread(asking.answer, question)

    async def restore(self, snapshot: Snapshot) -> None:
        plane = self._in_memory("restore")
        with suppress(TimeoutError):  # A fight is a good reason to go back.
            await self._catch_up()
        self._note_step("restore a snapshot")
        with self._holding_the_clock():
            await first_of(snapshots.restore(plane, snapshot), plane.tasks.raise_failure())
            await self.settle()
