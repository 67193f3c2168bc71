"""Copies images from one node of a machine to another."""

import asyncio
import logging

from wherry.datadir.nodes import LocalNodeSpec
from wherry.kubelet.images import ctr
from wherry.kubelet.runtimes.containerd import socket_of

log = logging.getLogger(__name__)


async def copy_images(source: LocalNodeSpec, target: LocalNodeSpec) -> None:
    """Give a new node the images of another, since those that `wherry image` loaded are in no registry."""
    source_socket = socket_of(source.directory, None)
    target_socket = socket_of(target.directory, None)
    archive = target.directory / "image.tar"
    present = set(await ctr.records(target_socket))
    for name in await ctr.records(source_socket):
        if name not in present and "sha256:" not in name:
            try:
                with archive.open("wb") as stream:
                    await asyncio.to_thread(ctr.export, source_socket, [name], stream)
                await ctr.import_archive(target_socket, archive)
            except OSError as error:
                log.warning("%s will have to pull %s, which could not be copied: %s", target.name, name, error)
    archive.unlink(missing_ok=True)
