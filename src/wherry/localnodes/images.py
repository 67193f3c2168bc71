"""Copies images from one node of a machine to another."""

import logging

from wherry.datadir.nodes import LocalNodeSpec
from wherry.host import processes
from wherry.kubelet.runtimes.containerd import socket_of
from wherry.kubelet.runtimes.daemon import import_archive
from wherry.wire.grpc import short_path

log = logging.getLogger(__name__)


async def _images(spec: LocalNodeSpec, *arguments: str) -> str:
    with short_path(socket_of(spec.directory, None)) as address:
        command = ("ctr", "--address", address, "--namespace", "k8s.io", "images")
        return await processes.output_of(*command, *arguments, timeout=600)


async def copy_images(source: LocalNodeSpec, target: LocalNodeSpec) -> None:
    """Give a new node the images of another, since those that `wherry image` loaded are in no registry."""
    had, archive = set((await _images(target, "list", "--quiet")).split()), target.directory / "image.tar"
    for name in (await _images(source, "list", "--quiet")).split():
        if name not in had and "sha256:" not in name:
            try:
                await _images(source, "export", str(archive), name)
                await import_archive(socket_of(target.directory, None), archive)
            except OSError as error:
                log.warning("%s will have to pull %s, which could not be copied: %s", target.name, name, error)
    archive.unlink(missing_ok=True)
