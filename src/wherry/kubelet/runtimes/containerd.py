"""Opens a real runtime, which is wherry's own containerd unless an endpoint is given, and tears it down."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from wherry.client.context import Context
from wherry.kubelet.container.runtime import PodNetwork, Runtime, RuntimeFailure, RuntimeUnavailable
from wherry.kubelet.layout import Layout
from wherry.kubelet.runtimes.preflight import preflight_errors
from wherry.kubelet.settings import NodeSettings

# `preflight_errors` is asked on every system, so what needs Linux or gRPC is imported only where it is used.
__all__ = ["open_runtime", "preflight_errors", "socket_of", "tear_down"]


def socket_of(directory: Path, endpoint: str | None) -> Path:
    return Path(endpoint.removeprefix("unix://")) if endpoint else Layout(directory.resolve()).socket


@asynccontextmanager
async def open_runtime(
    context: Context,
    settings: NodeSettings,
    directory: Path,
    endpoint: str | None,
    network: PodNetwork,
    *,
    endpoint_flag: str = "--runtime-endpoint",
) -> AsyncIterator[Runtime]:
    """Open the runtime, or raise RuntimeFailure with the cause in one line.

    Leaving it leaves containerd and the containers running.
    """
    from wherry.host import selinux
    from wherry.kubelet.cri.client import Cri
    from wherry.kubelet.kuberuntime.runtime import CriRuntime
    from wherry.kubelet.runtimes.daemon import Containerd
    from wherry.kubelet.runtimes.labelling import labels_containers

    layout = _layout(directory)
    tasks = context.tasks.scope()
    tasks.metrics.is_on = True  # Beside a call to a real runtime, counting it costs nothing.
    async with AsyncExitStack() as stack:
        cri = stack.enter_context(Cri(socket_of(directory, endpoint), tasks.metrics))
        stack.push_async_callback(tasks.stop)
        try:
            runtime = CriRuntime(context, tasks, settings, layout, cri, network)
            if not endpoint:
                await Containerd(layout, cri, tasks).start(settings)
            await runtime.open(has_selinux=selinux.is_enabled() if endpoint else labels_containers())
        except RuntimeUnavailable as failure:
            raise RuntimeFailure(f"{failure}. Start the runtime, or check {endpoint_flag}") from None
        except OSError as error:
            raise RuntimeFailure(f"cannot set up node {settings.name}: {error}") from None
        yield runtime


async def tear_down(directory: Path, endpoint: str | None, *, gracefully: bool) -> None:
    """End the node's containers, and undo all that it did to the machine. Its files stay. Raises RuntimeFailure."""
    from wherry.kubelet.runtimes.teardown import clean_up

    try:
        await clean_up(_layout(directory), socket_of(directory, endpoint), is_own=not endpoint, gracefully=gracefully)
    except OSError as error:
        raise RuntimeFailure(f"cannot clear up after the node in {directory}: {error}") from None


def _layout(directory: Path) -> Layout:
    return Layout(directory.resolve())
