"""The level of a kubelet, which must start its static pods before there is an API server to ask."""

import logging
from pathlib import Path

from wherry.api.level import KUBELET_SKEW, OLDEST, VERSIONS, ApiLevel
from wherry.client.failover import FailoverClient
from wherry.components import connecting, versions
from wherry.components.process import Process
from wherry.files import write_private
from wherry.tasks import first_of

log = logging.getLogger(__name__)
_PATIENCE = 1  # Seconds for which the start waits for the server.


async def level_beside_server(process: Process, client: FailoverClient, directory: Path) -> ApiLevel:
    """Return the level that the flags name or else the server's, as it was last seen.

    If the server then proves to be at another, the kubelet starts afresh. Its containers go on meanwhile.
    """
    if versions.version_of(process.flags):
        return versions.level_of(process.flags)
    last_seen = directory / "kubernetes-version"

    async def ask() -> ApiLevel:
        level = await connecting.level_beside(process, client, KUBELET_SKEW)
        write_private(last_seen, level.version.encode())
        return level

    await first_of(ask(), process.tasks.sleep(_PATIENCE))
    version = last_seen.read_text(errors="replace") if last_seen.exists() else ""
    # No server that wherry works with is older than the oldest, and a kubelet must not be newer than its server.
    level = versions.level_of(process.flags, version if version in VERSIONS else OLDEST.version)

    async def follow() -> None:
        if (present := await ask()) != level:
            log.info("starting afresh, as the API server is at Kubernetes %s", present.version)
            process.restarting.set()

    process.tasks.spawn(follow(), "the question for the API server's version")
    return level
