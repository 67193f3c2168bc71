"""Starts a kubelet on a runtime and a pod network that others run."""

from collections.abc import Sequence
from pathlib import Path

from wherry.api.types.core import Pod
from wherry.assembly.kubelet import Port, start_kubelet
from wherry.assembly.listening import KUBELET_PORT
from wherry.components import connecting, ports
from wherry.components.flags import Flags
from wherry.components.kubelet import certificates
from wherry.components.kubelet.level import level_beside_server
from wherry.components.kubelet.options import root_of, settings_of
from wherry.components.process import Process
from wherry.config.errors import SetupError
from wherry.kubelet.container.runtime import RuntimeFailure
from wherry.kubelet.layout import Layout
from wherry.kubelet.runtimes.containerd import open_runtime


class _LeftToCni:
    async def admit(self, pod: Pod, ips: Sequence[str]) -> None:
        """Do nothing, as the runtime's CNI has set up the pod's network."""

    def adopt(self, pod: Pod, ips: Sequence[str]) -> None:
        """Do nothing, as the CNI remembers what it did."""

    def release(self, uid: str) -> None:
        """Do nothing, as the CNI undoes its own work."""


def _directory(flags: Flags) -> Path:
    """Make the folder for the state that upstream's kubelet lacks. Logs go where shippers look for them."""
    layout, logs = Layout(root_of(flags) / "wherry"), Path(flags.document.get("podLogsDir") or "/var/log/pods")
    for folder in (layout.directory, logs):
        folder.mkdir(parents=True, exist_ok=True)
    layout.logs.unlink(missing_ok=True)
    layout.logs.symlink_to(logs.absolute())
    return layout.directory


async def start_node(process: Process) -> None:
    """Start the kubelet. Its containers go on when it stops."""
    try:
        await _start(process)
    except (RuntimeFailure, OSError) as error:
        raise SetupError(str(error)) from None


async def _start(process: Process) -> None:
    flags, settings = process.flags, settings_of(process.flags)
    listener = ports.bind(process, flags.text("address", "0.0.0.0"), flags.number("port") or KUBELET_PORT)
    client = await certificates.node_client(process, settings.name)
    directory = _directory(flags)
    context = connecting.context_of(client, process.tasks, await level_beside_server(process, client, directory))
    endpoint = flags.text("container-runtime-endpoint", "unix:///run/containerd/containerd.sock")
    runtime = await process.stack.enter_async_context(
        open_runtime(context, settings, directory, endpoint, _LeftToCni(), endpoint_flag="--container-runtime-endpoint")
    )
    if port := flags.number("healthz-port", 10248):
        health = ports.bind(process, flags.text("healthz-bind-address", "127.0.0.1"), port)
        await ports.serve(process, ports.health(), health, None)

    async def open_port(address: str) -> Port:
        return Port(listener, certificates.serving_context(process, client, (settings.name, address)))

    await start_kubelet(context, settings, runtime, open_port, process.stack)
    process.tasks.spawn(certificates.restart_at_new_files(process), "watch for new certificates")
