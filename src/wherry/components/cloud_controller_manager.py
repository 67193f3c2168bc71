"""A cloud provider's controllers, in the place of cloud-controller-manager."""

from collections.abc import Mapping
from pathlib import Path

from wherry.addons.autoscaler.controller import Autoscaler
from wherry.api.ids import IdGenerator
from wherry.assembly.cloud import manager
from wherry.client.context import Context, Informers
from wherry.components import connecting, ports
from wherry.components.flag_support import ELECTED, FlagSupport, expanded
from wherry.components.flags import Flags
from wherry.components.process import Process
from wherry.config.cloud import LOCAL, CloudSettings
from wherry.config.errors import SetupError
from wherry.config.reading import read_config
from wherry.config.settings import Settings
from wherry.controllers.cloud import registry
from wherry.controllers.cloud.node import CloudNodeController
from wherry.controllers.cloud.route import RouteController
from wherry.controllers.cloud.service import ServiceController
from wherry.network.settings import parse_range
from wherry.tasks import Tasks

FLAGS = ELECTED | FlagSupport(
    supported="cloud-provider cloud-config controllers cluster-cidr allocate-node-cidrs? configure-cloud-routes?",
    ignored="""cluster-name allow-untagged-cloud? cidr-allocator-type concurrent-{node,service}-syncs
    controller-start-interval external-cloud-volume-plugin min-resync-period node-{monitor,sync}-period
    node-status-update-frequency route-reconciliation-period use-service-account-credentials?""",
    rejected="""enable-leader-migration? leader-migration-config webhooks
    webhook-{bind-address,cert-dir,tls-cert-file,tls-private-key-file}""",
    only={"webhook-secure-port": ("0",)},
)

# By class, the names under which --controllers knows it.
_NAMES: Mapping[type, str] = {
    CloudNodeController: "cloud-node{,-lifecycle}{,-controller}",
    RouteController: "node-route-controller route",
    ServiceController: "service-lb-controller service",
    Autoscaler: Autoscaler.name,
}


def _left_out(flags: Flags) -> set[type]:
    """Return the controllers that --controllers turns off.

    `*` does not cover the autoscaler, which is a program of its own upstream.
    """
    asked = set(flags.items("controllers") or ["*"])
    if unknown := {each.lstrip("-") for each in asked} - {"*", *expanded(" ".join(_NAMES.values()))}:
        raise SetupError(f"--controllers names {min(unknown)!r}, and there is no such controller")
    on = {each for each, names in _NAMES.items() if asked & {*expanded(names), *["*"] * (each is not Autoscaler)}}
    return {each for each, names in _NAMES.items() if each not in on or asked & {f"-{n}" for n in expanded(names)}}


def _section(flags: Flags) -> CloudSettings:
    file, named = flags.text("cloud-config"), flags.text("cloud-provider")
    document = read_config(Path(file)) if file else {}
    if document.keys() - {"cloud"} or not isinstance(stated := document.get("cloud", {}), dict):
        raise SetupError(f"{file} must hold only a `cloud:` section, as that of `wherry up --config` has it")
    if (provider := named or stated.get("provider", LOCAL)) == LOCAL:
        raise SetupError("--cloud-provider must name an installed provider. The local one runs only in `wherry up`")
    section = Settings().overlaid({"cloud": stated | {"provider": provider}}, file).cloud
    assert section
    return section


async def start(process: Process) -> None:
    flags, pods = process.flags, []
    section, without, config = _section(flags), _left_out(flags), connecting.kubeconfig(flags)
    if flags.is_on("allocate-node-cidrs") and flags.is_on("configure-cloud-routes", default=True):
        with flags.blamed("cluster-cidr"):
            pods = [parse_range(each, "it") for each in flags.required("cluster-cidr").split(",")]
    cloud, client = await manager.load(section, process.stack), connecting.connect(process, config)
    if Autoscaler not in without and not cloud.has_node_groups:
        raise SetupError(f"the cloud provider {section.provider} has no node groups. Drop {Autoscaler.name}")

    await ports.serve_health(process, 10258)
    level = await connecting.level_beside(process, client)

    def lead(term: Tasks) -> None:
        informers, ids = Informers(client, term), IdGenerator()

        def context(_name: str) -> Context:
            return Context(client, informers, term.scope(), ids, level)

        registry.start(context, cloud, pods, without)
        if Autoscaler not in without:
            manager.autoscale(context(Autoscaler.name), cloud, section)

    connecting.elect_leader(process, client, lead)
