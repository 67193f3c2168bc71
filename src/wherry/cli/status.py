"""`wherry status`: whether the cluster runs, and what needs looking after."""

from typing import TYPE_CHECKING

from wherry.cli.parsing import Commands, Options, command, data_directory, invocation
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from wherry.datadir.directory import DataDirectory
    from wherry.datadir.health import Fact
    from wherry.explain.explanation import Explanation

SIMULATED = (
    "Pods are simulated: they go through their life, but nothing runs. For real containers, mend what `wherry doctor` "
    "finds, and run `wherry up --runtime containerd` on a new data directory."
)
_UNGUARDED = (
    "nothing guards it. After a flush no NetworkPolicy would hold, and neighbouring machines could reach the cluster"
)
_NOT_RUNNING = 3  # As for any service.
_INDENT = 13
_MOST_PROBLEMS = 10
_PATIENCE_SECONDS = 20


def register(commands: Commands) -> None:
    parser = command(commands, "status", "say whether the cluster runs, and what needs looking after", run)
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text")


def run(options: Options) -> int:
    import asyncio
    import json

    from wherry.datadir import health
    from wherry.datadir.health import Fact
    from wherry.explain.text import printable

    directory = data_directory(options)
    settings = directory.existing_settings()
    is_running = directory.is_running()
    is_ready = is_running and directory.kubeconfig.exists()
    if is_running:
        facts = [Fact("Cluster", "running" if is_ready else "starting")]
    else:
        stopped = _while_stopped(options, is_real=settings.runtime == "containerd")
        facts = [Fact(label, text, "stopped" if label == "Cluster" else None) for label, text in stopped.items()]
    plain = {"Data": str(directory), "Kubernetes": settings.level().version, "Runtime": settings.runtime}
    if settings.joined:
        plain |= {"Node": settings.node_name, "API": settings.joined}
    facts += [Fact(*each) for each in plain.items()]
    if is_ready and not settings.joined:
        try:
            facts += asyncio.run(_from_the_api(directory))
        except SetupError as error:
            facts[0], is_ready = Fact("Cluster", f"FAILING: {error}", "failing"), False
    facts += [Fact(*each) for each in _without_root(directory, is_running=is_running).items()]
    facts += health.facts(directory, settings)

    if options.output == "json":
        print(json.dumps({label.lower(): text if value is None else value for label, text, value in facts}, indent=2))
    else:
        for label, text, _ in facts:
            print(f"{label + ':':{_INDENT}}" + printable(text).replace("\n", "\n" + " " * _INDENT))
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
        facts["Ports"] = "\n".join(ports)
    return facts


async def _from_the_api(directory: "DataDirectory") -> list["Fact"]:
    from contextlib import aclosing

    from wherry.api.errors import ApiError
    from wherry.client.remote import RemoteClient
    from wherry.clock import RealClock
    from wherry.datadir.health import Fact
    from wherry.explain.survey import survey
    from wherry.explain.text import listed
    from wherry.pki.contexts import KubeconfigError
    from wherry.pki.kubeconfig import Kubeconfig
    from wherry.tasks import Tasks

    try:
        config = Kubeconfig.read(directory.kubeconfig)
        async with aclosing(RemoteClient.of(config, Tasks(RealClock()), silent_seconds=_PATIENCE_SECONDS)) as client:
            found = await survey(client)
    except KubeconfigError as error:
        raise SetupError(f"{error}. A restart writes it again") from None
    except ApiError as error:
        raise SetupError(f"wherry is running, but its API fails: {error}. Look in its log") from None
    unready = [name for name, is_ready in found.nodes.items() if not is_ready]
    nodes = f"{len(found.nodes) - len(unready)} of {len(found.nodes)} ready"
    return [
        Fact("API", config.server),
        Fact("Kubeconfig", str(directory.kubeconfig)),
        Fact(
            "Nodes",
            f"{nodes}; NOT READY: {listed(unready)}" if unready else nodes,
            [{"name": name, "ready": is_ready} for name, is_ready in found.nodes.items()],
        ),
        Fact("Pods", f"{found.ready_pods} of {found.pods} ready", {"ready": found.ready_pods, "total": found.pods}),
        Fact("Unhealthy", _summed_up(found.problems), [problem.to_dict() for problem in found.problems]),
    ]


def _summed_up(problems: "Sequence[Explanation]") -> str:
    lines = []
    for problem in problems[:_MOST_PROBLEMS]:
        lines.append(problem.summary)
        lines += [f"  {root.summary}" for root in problem.root_causes[:1] if root is not problem]
    if len(problems) > _MOST_PROBLEMS:
        lines.append("There are more, which `wherry dashboard` lists.")
    return "\n".join([*lines, "`wherry why KIND/NAME` says what to do."]) if lines else "nothing"
