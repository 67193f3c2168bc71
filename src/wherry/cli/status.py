"""`wherry status`: whether the cluster runs, and on what."""

from typing import TYPE_CHECKING

from wherry.cli.parsing import Commands, Options, command, data_directory, invocation
from wherry.cluster.errors import SetupError

if TYPE_CHECKING:
    from wherry.pki.kubeconfig import Kubeconfig

SIMULATED = (
    "Pods are simulated: they go through their life, but nothing runs. For real containers, mend what `wherry doctor` "
    "finds, and run `wherry up --runtime containerd` as root on a new data directory."
)
_NOT_RUNNING = 3  # As for any service.


def register(commands: Commands) -> None:
    command(commands, "status", "say whether the cluster is running, and on what", run)


def run(options: Options) -> int:
    import asyncio

    from wherry.pki.kubeconfig import Kubeconfig, KubeconfigError

    directory = data_directory(options)
    settings = directory.existing_settings()
    is_running = directory.is_running()
    is_ready = is_running and directory.kubeconfig.exists()
    state = (
        "running"
        if is_ready
        else "starting"
        if is_running
        else f"stopped (start it with `{invocation(options, 'up')}`)"
    )
    facts = {"Cluster": state, "Data": str(directory), "Runtime": settings.runtime}
    if settings.joined:
        facts |= {"Node": settings.node_name, "API": settings.joined}
    elif is_ready:
        try:
            config = Kubeconfig.read(directory.kubeconfig)
        except KubeconfigError as error:
            raise SetupError(f"{error}. A restart writes it again") from None
        facts |= {"API": config.server, "Kubeconfig": str(directory.kubeconfig), **asyncio.run(_census(config))}
    for label, fact in facts.items():
        print(f"{label + ':':12}{fact}")
    if settings.runtime == "simulated":
        print(SIMULATED)
    return 0 if is_ready else _NOT_RUNNING


async def _census(config: "Kubeconfig") -> dict[str, str]:
    from wherry.api import conditions
    from wherry.api.errors import ApiError
    from wherry.api.types.core import Node, Pod
    from wherry.client.remote import RemoteClient
    from wherry.clock import RealClock
    from wherry.tasks import Tasks

    client = RemoteClient.of(config, Tasks(RealClock()))
    try:
        nodes, pods = (await client.list(Node)).items, (await client.list(Pod)).items
    except ApiError as error:
        raise SetupError(f"wherry is running, but its API fails: {error}. Look in its log") from None
    finally:
        await client.close()
    return {
        "Nodes": f"{sum(conditions.is_true(node.status.conditions, 'Ready') for node in nodes)} of {len(nodes)} ready",
        "Pods": f"{sum(conditions.is_true(pod.status.conditions, 'Ready') for pod in pods)} of {len(pods)} ready",
    }
