"""Lists a containerd's images through its own API, and imports and exports them through its `ctr` command."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from wherry.api.codecs.protobuf_fields import Fields
from wherry.host import processes
from wherry.host.mounts import holder_of
from wherry.wire.grpc import Connection, GrpcError, short_path

NAMESPACE = "k8s.io"
_LIST = "/containerd.services.images.v1.Images/List"


class ImageRecord(NamedTuple):
    digest: str
    updated_at: float


@contextmanager
def _command(socket: Path) -> Iterator[list[str]]:
    program = processes.find_program("ctr")
    if not program:
        raise OSError("ctr is not installed, so images cannot be loaded or saved. Run `wherry doctor --fix`")
    with short_path(socket) as address:
        yield [program, "--address", address, "--namespace", NAMESPACE, "images"]


def snapshotter(home: Path) -> str:
    """Choose the snapshotter for the containerd in this folder.

    In a container the data may lie on an overlay, which cannot carry another. Layers are then copied.
    """
    return "native" if holder_of(home).type == "overlay" else "overlayfs"


async def records(socket: Path) -> dict[str, ImageRecord]:
    """Return every image, under each of its names. Raises OSError."""
    try:
        with Connection(socket, metadata={"containerd-namespace": NAMESPACE}) as connection:
            reply = await connection.send(_LIST, b"", 60)
    except GrpcError as error:
        raise OSError(f"containerd cannot list its images: {error}") from None
    images = Fields(reply).messages(1)
    return {image.text(1): ImageRecord(image.message(3).text(2), _seconds(image.message(8))) for image in images}


def _seconds(timestamp: Fields) -> float:
    return timestamp.number(1) + timestamp.number(2) / 10**9


async def import_archive(socket: Path, archive: Path | bytes) -> list[str]:
    """Load a docker-archive or an OCI tar, and return the tags that it has set. Raises OSError."""
    source, content = ("-", archive) if isinstance(archive, bytes) else (archive, b"")
    before = await records(socket)
    with _command(socket) as command:
        command += ["import", "--snapshotter", snapshotter(socket.parent), "--"]
        await processes.output_of(*command, source, stdin=content, timeout=None)
    after = await records(socket)
    return [name for name, record in after.items() if record != before.get(name) and "sha256:" not in name]


async def untag(socket: Path, name: str) -> None:
    """Remove one name of an image. Raises OSError."""
    with _command(socket) as command:
        await processes.output_of(*command, "remove", "--", name)


async def mount(socket: Path, image: str, target: Path, snapshotter: str) -> None:
    """Mount an image read-only. containerd forgets the mount's snapshot by itself, a day later. Raises OSError."""
    with _command(socket) as command:
        await processes.output_of(*command, "mount", "--snapshotter", snapshotter, "--", image, target)


def export(socket: Path, images: Sequence[str], stream: IO[bytes]) -> None:
    """Write the images as one OCI tar. It blocks, and raises OSError."""
    with _command(socket) as command, tempfile.TemporaryFile() as errors:
        with subprocess.Popen([*command, "export", "--", "-", *images], stdout=subprocess.PIPE, stderr=errors) as ctr:
            assert ctr.stdout
            shutil.copyfileobj(ctr.stdout, stream)
        if ctr.returncode:
            errors.seek(0)
            raise OSError(f"containerd cannot export its images: {errors.read().decode(errors='replace').strip()}")
