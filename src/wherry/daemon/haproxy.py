"""Installs HAProxy for the sites that a cluster already has, as after an upgrade from a release that needed none."""

import asyncio
import itertools
import logging
import os

from wherry.addons.ingress import classes
from wherry.api.types.networking import Ingress, IngressClass
from wherry.backoff import back_off
from wherry.client.base import Client
from wherry.host import processes
from wherry.host.packages import install, package_manager
from wherry.host.profile import HostProfile
from wherry.tasks import Tasks

log = logging.getLogger(__name__)


def _is_missing() -> bool:
    return not processes.find_program("haproxy")


async def _is_needed(client: Client) -> bool:
    """Tell whether HAProxy is missing, and an Ingress of wherry's class waits for it."""
    if not _is_missing():
        return False
    ingress_classes = (await client.list(IngressClass)).items
    return any(classes.is_ours(each, ingress_classes) for each in (await client.list(Ingress)).items)


async def install_for_sites(client: Client, tasks: Tasks) -> None:
    """Try until HAProxy is there, if it is needed. At a boot the network may be down, or the package manager busy."""
    if not await _is_needed(client):
        return
    manager = package_manager()
    if not manager or os.geteuid() or HostProfile.current().is_rootless:
        log.error("the cluster's Ingresses are not served until HAProxy is installed")
        return
    for failures in itertools.count(2):
        log.warning("installing HAProxy with %s, as the cluster's Ingresses need it", manager.program)
        try:
            with tasks.idle():
                await asyncio.to_thread(install, manager, ["haproxy"])
        except OSError as error:
            log.error("cannot install HAProxy, and will try again: %s", error)
            await tasks.sleep(back_off(failures, first=5, longest=3600))
        else:
            return
        if not _is_missing():
            return
