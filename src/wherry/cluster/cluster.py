"""`Cluster`: an `AsyncCluster` on a thread of its own, for code that does not await."""

import asyncio
import builtins
import os
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, cast, overload

from wherry.api.errors import ApiError
from wherry.assembly.process import new_loop
from wherry.client.manifests import Source
from wherry.cluster import explaining
from wherry.cluster.async_cluster import AsyncCluster, Labels, PatchKind
from wherry.cluster.base import SETTLE_SECONDS, WAIT_SECONDS, Plain
from wherry.cluster.containers import ExecResult
from wherry.cluster.decorators import Decorators, Registration
from wherry.cluster.devices import Devices
from wherry.cluster.faults import Fault
from wherry.cluster.helm import Values
from wherry.cluster.network import Address
from wherry.cluster.node import Node
from wherry.cluster.operator import Operator, Word
from wherry.cluster.snapshots import Snapshot
from wherry.extensions.simulation.life_cycle import LifeCycle
from wherry.server.egress.outbound import Target
from wherry.server.faults import Rule
from wherry.server.request_log import LoggedRequest

if TYPE_CHECKING:
    from wherry.explain.explanation import Explanation
    from wherry.explain.history import History
    from wherry.plans.player import Player
    from wherry.whatif.answer import Answer

R = TypeVar("R")
__tracebackhide__ = True  # From the reports of pytest.


class Cluster(Decorators):
    """A Kubernetes cluster in memory, with nodes named `node-1` and up. It runs inside a `with` block.

    The nodes are simulated, or with `runtime="containerd"` run real containers, in namespaces that end with the block.

    With `virtual_time`, its clock stands still, at `start`, until `advance` moves it. With `"auto"`, it also moves
    by itself while someone waits. With a `seed` as well, a run repeats exactly, and so do the Python operators that
    `run` starts.
    Kinds are named as kubectl names them, objects are plain dicts, and a refusal raises `ApiError`.
    `kubernetes_version` is like `"1.35"`, and `feature_gates` like `{"EnvFiles": False}`.
    `ip_families` gives simulated nodes, pods and Services IPv6 too, or alone. The first is the primary family.
    A `plan` from `explore` replays its faults, and implies virtual time and a seed.
    With a `snapshot`, or the path of one, it is a copy of another cluster, and has that cluster's nodes and version.
    """

    def __init__(
        self,
        *,
        nodes: int = 1,
        runtime: Literal["simulated", "containerd"] = "simulated",
        virtual_time: bool | Literal["auto"] = False,
        seed: int | None = None,
        start: datetime | str | None = None,
        apply: Source = (),
        bare: bool = False,
        kubernetes_version: str = "",
        feature_gates: Mapping[str, bool] | None = None,
        ip_families: Sequence[Literal["IPv4", "IPv6"]] = ("IPv4",),
        plan: "str | Player | None" = None,
        snapshot: Snapshot | str | os.PathLike[str] | None = None,
    ) -> None:
        self._cluster = AsyncCluster(
            nodes=nodes,
            runtime=runtime,
            virtual_time=virtual_time,
            seed=seed,
            start=start,
            apply=apply,
            bare=bare,
            kubernetes_version=kubernetes_version,
            feature_gates=feature_gates,
            ip_families=ip_families,
            plan=plan,
            snapshot=snapshot,
        )
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Self:
        if self._loop:
            raise RuntimeError("the cluster is already running")
        self._loop = new_loop()
        self._thread: threading.Thread = threading.Thread(target=self._loop.run_forever, name="wherry", daemon=True)
        self._thread.start()
        try:
            self._call(self._cluster.__aenter__())
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return self

    def __exit__(self, error_type: object = None, *_: object) -> None:
        assert self._loop
        try:
            unmatched = self._call(self._cluster._close(error_type))
        finally:
            try:
                self._call(self._loop.shutdown_asyncgens())
                self._call(self._loop.shutdown_default_executor())
            finally:
                loop, self._loop = self._loop, None
                loop.call_soon_threadsafe(loop.stop)
                self._thread.join()
                loop.close()
        self._cluster._warn(unmatched)

    def _call(self, work: Coroutine[Any, Any, R]) -> R:
        plane = self._cluster._started
        if plane and (thread := plane.functions.runner.own_thread()):
            return thread.ask(work)
        if not self._loop:
            work.close()
            raise RuntimeError("the cluster is not running: use it inside a `with` block")
        if threading.current_thread() is self._thread:
            work.close()
            raise RuntimeError("an `async def` would block the Cluster that runs it. Use `def`, or an AsyncCluster")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        except ApiError as error:
            if error.code < 500 and not hasattr(error, "__notes__"):  # One that a function has raised has a note.
                raise error.with_traceback(None) from None
            raise
        finally:
            future.cancel()  # After Ctrl-C.

    def _register(self, registration: Registration) -> None:
        async def register() -> None:
            await self._cluster._catch_up()
            self._cluster._register(registration)

        if self._loop:
            self._call(register())
        else:
            self._cluster._register(registration)

    def _fault(self, rule: Rule) -> Fault:
        return Fault(rule, lambda: self._cluster._plane.server, self._cluster._catch_up, self._call)

    def _api_address(self) -> Target:
        return self._cluster._api_address()

    def _raise_failure(self) -> None:
        async def check() -> None:
            self._cluster._plane.functions.runner.raise_failure()

        self._call(check())

    def _troubles(self) -> str:
        return self._call(explaining.troubles(self._cluster._plane))

    def _operator_outputs(self) -> builtins.list[tuple[str, str]]:
        return [(process.name, process.last_output()) for process in self._cluster._operators]

    @property
    def now(self) -> datetime:
        """The time by the cluster's clock, in UTC."""
        return self._cluster.now

    @property
    def kubeconfig(self) -> Path:
        """The administrator's kubeconfig, for kubectl, Helm or any client library.

        The API opens a loopback port when this is first asked for.
        """

        async def ask() -> Path:
            return self._cluster.kubeconfig

        return self._call(ask())

    def kubeconfig_for(
        self, user: str | None = None, *, groups: Sequence[str] = (), service_account: str | None = None
    ) -> Path:
        """Return a kubeconfig with only the rights of a user, or of a service account named `namespace/name`."""
        return self._call(self._cluster.kubeconfig_for(user, groups=groups, service_account=service_account))

    def route(self, service: str, port: int) -> None:
        """Send the calls of webhooks and aggregated APIs for `namespace/name` to this port of 127.0.0.1."""
        self._call(self._cluster.route(service, port))

    def connect(self, service: str, port: int | str) -> Address:
        """Return a loopback address for a port of the Service `namespace/name`, given by its number or its name.

        Each connection to it goes to one of the Service's ready pods, and is closed at once if there is none.
        """
        return self._call(self._cluster.connect(service, port))

    def run(
        self,
        command: Sequence[Word],
        *,
        service_account: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Word | None = None,
        name: str | None = None,
    ) -> Operator:
        """Start an operator against this cluster, and return once it is idle. `settle` and `advance` then include it.

        It has the rights of `service_account`, named `namespace/name`, or else all. `env` adds to the test's variables.
        """
        running = self._cluster.run(command, service_account=service_account, env=env, cwd=cwd, name=name)
        return Operator(self._call(running), self._call)

    def apply(self, source: Source) -> builtins.list[Plain]:
        """Apply a file, a folder, a kustomize folder, YAML text, a dict, or a list of these.

        Returns the objects as stored.
        """
        return self._call(self._cluster.apply(source))

    def helm(
        self,
        chart: Word,
        *,
        values: Values | None = None,
        name: str | None = None,
        namespace: str = "default",
        wait: bool = False,
        timeout: float = SETTLE_SECONDS,
    ) -> str:
        """Install or upgrade a chart with the Helm on the PATH, and return what it prints.

        `values` is a dict or a file. The release has the chart's name unless given one. Raises RuntimeError.
        """
        installing = self._cluster.helm(
            chart, values=values, name=name, namespace=namespace, wait=wait, timeout=timeout
        )
        return self._call(installing)

    def create(self, source: Source) -> Plain:
        """Create one object, which must not exist yet, and return it as stored."""
        return self._call(self._cluster.create(source))

    def get(self, kind: str, name: str, namespace: str = "default") -> Plain:
        """Return one object. Raises `ApiError` with the reason `NotFound` if there is none."""
        return self._call(self._cluster.get(kind, name, namespace))

    def list(
        self, kind: str, namespace: str | None = None, *, labels: Labels = "", fields: str = ""
    ) -> builtins.list[Plain]:
        """List the objects of a kind, in one namespace or in all.

        `labels` and `fields` are selectors, such as `app=web`.
        """
        return self._call(self._cluster.list(kind, namespace, labels=labels, fields=fields))

    def patch(
        self,
        kind: str,
        name: str,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        namespace: str = "default",
        *,
        subresource: str = "",
        type: PatchKind | None = None,
    ) -> Plain:
        """Patch an object, and return it as stored.

        A dict is a strategic merge patch or, for a custom resource, a merge patch. A list is a JSON patch.
        """
        return self._call(self._cluster.patch(kind, name, patch, namespace, subresource=subresource, type=type))

    def delete(self, kind: str, name: str, namespace: str = "default") -> None:
        """Delete an object. As under kubectl, its dependents are then deleted in the background."""
        self._call(self._cluster.delete(kind, name, namespace))

    def logs(
        self, pod: str, namespace: str = "default", *, container: str | None = None, previous: bool = False
    ) -> str:
        """Return the log of a pod's container or, with `previous`, of its last run before a restart."""
        return self._call(self._cluster.logs(pod, namespace, container=container, previous=previous))

    def exec(
        self,
        pod: str,
        command: Sequence[str],
        namespace: str = "default",
        *,
        container: str | None = None,
        stdin: str | bytes | None = None,
        timeout: float = WAIT_SECONDS,
    ) -> ExecResult:
        """Run a command in a pod's container. Raises TimeoutError after so many real seconds."""
        return self._call(
            self._cluster.exec(pod, command, namespace, container=container, stdin=stdin, timeout=timeout)
        )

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
    ) -> None:
        """Give a life cycle to each simulated container whose image matches, as in `db:*`. The newest match counts.

        The image's pull fails with `pull_error`, and on a node of none of its `platforms`. A container starts
        `starts_in` seconds after its pull, and exits with the code `exits` after `runs_for` seconds. Told to stop, it
        takes `stops_in` seconds.
        """
        life = LifeCycle(
            pull_error=pull_error,
            platforms=tuple(platforms),
            starts_in=starts_in,
            stops_in=stops_in,
            exits=exits,
            runs_for=runs_for,
        )
        self._describe(pattern, life)

    def load_image(self, path: Word) -> builtins.list[str]:
        """Load a tar, as `docker save` writes it or OCI's, onto every real node, and return its tags.

        Simulated nodes have every image already, so for them it returns none.
        """
        return self._call(self._cluster.load_image(path))

    def node(self, name: str) -> Node:
        """Return one of the cluster's own nodes, such as `node-1`."""
        return Node(self._cluster.node(name), self._call)

    def add_node(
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
    ) -> Node:
        """Add a simulated node, and return it.

        A taint is written as for kubectl, `gpu=true:NoSchedule`. `capacity` is for resources other than CPU and memory.
        `devices` has a number or a list of devices for each DRA driver. It runs `linux` on `amd64` by default.
        """
        adding = self._cluster.add_node(
            name,
            cpu=cpu,
            memory=memory,
            labels=labels,
            taints=taints,
            capacity=capacity,
            devices=devices,
            os=os,
            arch=arch,
        )
        return Node(self._call(adding), self._call)

    def settle(self, *, timeout: float = SETTLE_SECONDS) -> None:
        """Return once nothing is left to do at the present time.

        Raises TimeoutError, naming the writers, as soon as they are plainly fighting, or after so many real seconds.
        """
        self._call(self._cluster.settle(timeout=timeout))

    def advance(self, *, days: float = 0, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        """Move virtual time on. Every timer on the way fires, in order, and the cluster settles after each."""
        self._call(self._cluster.advance(days=days, hours=hours, minutes=minutes, seconds=seconds))

    @overload
    def wait(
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
    def wait(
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

    def wait(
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
        """Return the object once it exists, has the `condition` (`Ready`, `Ready=False`), and satisfies `until`.

        With `gone`, return an empty dict once it does not exist. Raises TimeoutError after so many real seconds.

        Without a name, return a list of the objects that have the `labels`: once exactly `count` of them are as asked
        or, without a count, once there are some and all are.
        """
        state: dict[str, Any] = {"labels": labels, "count": count, "condition": condition, "until": until, "gone": gone}
        waiting = self._cluster.wait(kind, name, namespace, timeout=timeout, **state)
        return cast("Plain | builtins.list[Plain]", self._call(waiting))

    def why(self, kind: str, name: str, namespace: str = "default") -> "Explanation":
        """Explain the root cause of an object's state, and what to do. Print the result, or take its `to_dict()`."""
        return self._call(self._cluster.why(kind, name, namespace))

    def history(self, kind: str, name: str, namespace: str = "default") -> "History":
        """Return each retained change to an object as a diff, with who made it and when.

        Print the result, or iterate over it.
        """
        return self._call(self._cluster.history(kind, name, namespace))

    def requests(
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
        """Return the matching requests to the API, oldest first.

        `user` is a name or its end, as in `shop`. Those of built-in components are left out unless it names one.
        """
        return self._call(
            self._cluster.requests(
                user=user, verb=verb, kind=kind, name=name, namespace=namespace, subresource=subresource, code=code
            )
        )

    def snapshot(self) -> Snapshot:
        """Settle, and return a snapshot of the objects, the nodes and the virtual time."""
        return self._call(self._cluster.snapshot())

    def what_if(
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
        """Try a change on a copy of this cluster, which itself stays as it is, and return what gets worse.

        `delete` takes `"kind/name"` or manifests, and `scale` is like `{"deployment/web": 200}`. `drain` and `lose`
        take names of nodes or selectors of labels. `lose_each` is `"node"`, `"zone"` or the key of a label.
        """
        asking = self._cluster.what_if(
            apply=apply, delete=delete, scale=scale, drain=drain, lose=lose, lose_each=lose_each, namespace=namespace
        )
        return self._call(asking)

    def restore(self, snapshot: Snapshot) -> None:
        """Take the cluster back to a snapshot. Every object gets a new resource version, and every watch expires."""
        self._call(self._cluster.restore(snapshot))
