"""`wherry status`: whether the cluster runs, and on what."""

from typing import TYPE_CHECKING

from wherry.cli.parsing import Commands, Options, command, data_directory, invocation
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.datadir.directory import DataDirectory
    from wherry.pki.kubeconfig import Kubeconfig

SIMULATED = (
    "Pods are simulated: they go through their life, but nothing runs. For real containers, mend what `wherry doctor` "
    "finds, and run `wherry up --runtime containerd` on a new data directory."
)
_UNGUARDED = (
    "nothing guards it. After a flush no NetworkPolicy would hold, and neighbouring machines could reach the cluster"
)
_NOT_RUNNING = 3  # As for any service.


def register(commands: Commands) -> None:
    command(commands, "status", "say whether the cluster is running, and on what", run)


def run(options: Options) -> int:
    import asyncio

    from wherry.datadir import health
    from wherry.pki.contexts import KubeconfigError
    from wherry.pki.kubeconfig import Kubeconfig

    directory = data_directory(options)
    settings = directory.existing_settings()
    is_running = directory.is_running()
    is_ready = is_running and directory.kubeconfig.exists()
    if is_running:
        facts = {"Cluster": "running" if is_ready else "starting"}
    else:
        facts = _while_stopped(options, is_real=settings.runtime == "containerd")
    facts |= {"Data": str(directory), "Kubernetes": settings.level().version, "Runtime": settings.runtime}
    if settings.joined:
        facts |= {"Node": settings.node_name, "API": settings.joined}
    elif is_ready:
        try:
            config = Kubeconfig.read(directory.kubeconfig)
        except KubeconfigError as error:
            raise SetupError(f"{error}. A restart writes it again") from None
        facts |= {"API": config.server, "Kubeconfig": str(directory.kubeconfig), **asyncio.run(_counts(config))}
    facts |= _without_root(directory, is_running=is_running)
    facts |= health.facts(directory, settings)
    for label, fact in facts.items():
        print(f"{label + ':':12}{fact}")
    if settings.runtime == "simulated":
        print(SIMULATED)
    return 0 if is_ready else _NOT_RUNNING


def _while_stopped(options: Options, *, is_real: bool) -> dict[str, str]:
    up, down = invocation(options, "up"), invocation(options, "down")
    facts = {"Cluster": f"stopped (start it with `{up}`)"}
    if not is_real:
        return facts
    from wherry.localnodes.teardown import has_containers, has_network

    directory = data_directory(options)
    if are_running := has_containers(directory):
        facts["Cluster"] = f"stopped, with containers still running (adopt them with `{up}`, or end them with `{down}`)"
    if (are_running or has_network(directory)) and not directory.rootless_record.exists():
        facts["Firewall"] = _UNGUARDED
    return facts


def _without_root(directory: "DataDirectory", *, is_running: bool) -> dict[str, str]:
    if not directory.rootless_record.exists():
        return {}
    from wherry.host.facts import text_of
    from wherry.rootless.namespaces import ClusterNamespaces

    facts = {"Rootless": "yes"}
    if profile := ClusterNamespaces(directory).profile():
        facts["Limits"] = "hold" if profile.has_cgroups else f"do not hold: {profile.why_no_cgroups}"
    if ports := is_running and text_of(directory.published_ports).splitlines():
        facts["Ports"] = f"\n{'':12}".join(ports)
    return facts


async def _counts(config: "Kubeconfig") -> dict[str, str]:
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
