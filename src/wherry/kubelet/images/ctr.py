"""Lists, imports and exports a containerd's images through its `ctr` command, as CRI has no call for the last two."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from wherry.host import processes
from wherry.host.mounts import holder_of
from wherry.wire.grpc import short_path

NAMESPACE = "k8s.io"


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


async def names(socket: Path) -> list[str]:
    """Return every name of every image. Raises OSError."""
    with _command(socket) as command:
        return (await processes.output_of(*command, "list", "--quiet", timeout=600)).split()


async def import_archive(socket: Path, archive: Path | bytes) -> list[str]:
    """Load a docker-archive or an OCI tar, and return the names of its images. Raises OSError."""
    source, content = ("-", archive) if isinstance(archive, bytes) else (archive, b"")
    with _command(socket) as command:
        command += ["import", "--snapshotter", snapshotter(socket.parent), "--"]
        output = await processes.output_of(*command, source, stdin=content, timeout=None)
    return [line.split()[1] for line in output.splitlines() if line.startswith("unpacking ")]


def export(socket: Path, images: Sequence[str], stream: IO[bytes]) -> None:
    """Write the images as one OCI tar. It blocks, and raises OSError."""
    with _command(socket) as command, tempfile.TemporaryFile() as errors:
        with subprocess.Popen([*command, "export", "--", "-", *images], stdout=subprocess.PIPE, stderr=errors) as ctr:
            assert ctr.stdout
            shutil.copyfileobj(ctr.stdout, stream)
        if ctr.returncode:
            errors.seek(0)
            raise OSError(f"containerd cannot export its images: {errors.read().decode(errors='replace').strip()}")
