"""How a component reaches its API server, and becomes the leader there."""

import logging
import os
import secrets
import socket
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from wherry.api.errors import ApiError
from wherry.api.ids import IdGenerator
from wherry.api.level import ApiLevel, beside_server
from wherry.assembly.process import on_shutdown
from wherry.backoff import back_off
from wherry.client.base import Client
from wherry.client.context import Context, Informers
from wherry.client.failover import FailoverClient
from wherry.client.leaderelection import LeaderElector
from wherry.components import versions
from wherry.components.flags import Flags
from wherry.components.identities import TokenClient, token_in
from wherry.components.process import Process
from wherry.config.errors import SetupError
from wherry.frozen import replace
from wherry.pki.contexts import KubeconfigError
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Tasks

log = logging.getLogger(__name__)
R = TypeVar("R")
_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
SHUTDOWN_SECONDS = 2
_CONTROL_PLANE_SKEW = 1  # By how many minor versions such a component may be older than its API server.


def kubeconfig(flags: Flags, name: str = "kubeconfig") -> Kubeconfig:
    """Read the kubeconfig that a flag names. In a pod, the ServiceAccount stands in for it."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST", ""), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    try:
        if flags.text(name) or not host:
            config = Kubeconfig.read(Path(flags.required(name)))
        else:
            server = f"https://{f'[{host}]' if ':' in host else host}:{port}"
            config = Kubeconfig(server, (_ACCOUNT / "ca.crt").read_bytes(), token_file=_ACCOUNT / "token")
        config.tls()
    except (KubeconfigError, OSError, ValueError, ssl.SSLError) as error:
        raise SetupError(f"{flags.origin(name)} cannot be used: {error}") from None
    return replace(config, server=flags.text("master", config.server).rstrip("/"))


def connect(process: Process, config: Kubeconfig) -> TokenClient:
    client = TokenClient(config, process.tasks, process.name, token_in(config))
    process.stack.push_async_callback(client.close)
    return client


def context_of(client: Client, tasks: Tasks, level: ApiLevel) -> Context:
    return Context(client, Informers(client, tasks.scope()), tasks.scope(), IdGenerator(), level)


async def level_beside(
    process: Process, client: TokenClient | FailoverClient, most_behind: int = _CONTROL_PLANE_SKEW
) -> ApiLevel:
    """Return the level that the flags name or, if they name no version, the API server's."""
    if versions.version_of(process.flags):
        return versions.level_of(process.flags)
    version = await retry_until_available(process.tasks, client.version)
    try:
        usual = beside_server(version, {}, most_behind=most_behind)
    except ValueError as error:
        raise SetupError(str(error)) from None
    return versions.level_of(process.flags, usual.version)


async def retry_until_available(tasks: Tasks, ask: Callable[[], Awaitable[R]]) -> R:
    """Repeat a call until it succeeds.

    Components start in any order, so the server may be away or the rights not yet granted.
    """
    failures = 0
    while True:
        try:
            return await ask()
        except ApiError as error:
            failures += 1
            log.warning("waiting for the API server: %s", error)
            await tasks.sleep(back_off(failures, first=0.2, longest=5))


def elect_leader(process: Process, client: Client, lead: Callable[[Tasks], object]) -> None:
    """Call `lead` for each term as the leader.

    It uses upstream's lease, so that its component and ours never work at once.
    """
    if not process.flags.is_on("leader-elect", default=True):
        lead(process.tasks.scope())
        return
    lease = process.flags.text("leader-elect-resource-name", process.name)
    election = LeaderElector(client, process.tasks, lease, f"{socket.gethostname()}_{secrets.token_hex(8)}", lead)
    on_shutdown(process.stack, election.resign, SHUTDOWN_SECONDS)
