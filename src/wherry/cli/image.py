"""`wherry image`: gets images onto the node without a registry."""

import shlex
from pathlib import Path

from wherry.cli.parsing import Commands, Options, add_data_dir, command, confirm, data_directory, invocation
from wherry.config.errors import SetupError

_SIMULATED = "This cluster is simulated: its pods run nothing, so it needs no images and keeps none."


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "image", help="import, make and list images", description="Work with the node's images."
    )
    add_data_dir(parser)
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    importing = command(actions, "import", "load a docker-archive or OCI tar onto every node", import_image)
    importing.add_argument("file", type=Path, metavar="FILE")
    packing = command(actions, "pack", "make an image whose files are those of a folder, and load it", pack)
    packing.add_argument("folder", type=Path, metavar="FOLDER")
    packing.add_argument("--tag", required=True, metavar="NAME", help="the image's name, such as hello:1")
    packing.add_argument("--busybox", action="store_true", help="put a shell and its tools beneath the files")
    packing.add_argument("--command", dest="line", default="", metavar="TEXT", help="what it runs by default")
    packing.add_argument("--user", default="", metavar="UID[:GID]", help="whom it runs as (default: root)")
    packing.add_argument("--output", type=Path, metavar="FILE", help="write a tar, and do not load it")
    packing.add_argument("--yes", action="store_true", help="do not ask before replacing the file of --output")
    command(actions, "list", "list the node's images", list_images)


def _sockets(options: Options) -> list[Path]:
    """List the socket of each node's runtime. A simulated cluster has none, which this then says."""
    from wherry.datadir.nodes import node_specs
    from wherry.kubelet.runtimes.containerd import socket_of

    directory = data_directory(options)
    settings = directory.existing_settings()
    if settings.runtime == "simulated":
        print(_SIMULATED)
        return []
    sockets = [socket_of(spec.directory, settings.runtime_endpoint or None) for spec in node_specs(settings, directory)]
    if not (sockets and all(map(Path.exists, sockets))):
        raise SetupError(f"the cluster's runtime is not running. Start it with `{invocation(options, 'up')}`")
    return sockets


def _load(options: Options, archive: Path | bytes) -> None:
    import asyncio

    if not (sockets := _sockets(options)):
        return
    from wherry.kubelet.images.ctr import import_archive

    try:
        if isinstance(archive, Path) and not archive.is_file():  # A pipe can be read only once, and only here.
            archive = archive.read_bytes()
        for socket in sockets:
            names = asyncio.run(import_archive(socket, archive))
    except OSError as error:
        raise SetupError(
            f"cannot load the image ({error}). It must be a tar as `docker save` writes, or OCI's"
        ) from None
    if not names:
        raise SetupError("no image in the archive has a name. Save it by its tag, as in `docker save app:1`")
    for name in names:
        print(f"Loaded {name}" + ", which pods must use with imagePullPolicy: IfNotPresent" * name.endswith(":latest"))


def import_image(options: Options) -> None:
    if not options.file.exists() or options.file.is_dir():
        raise SetupError(f"there is no file {options.file}. Make one with `docker save`, or use `wherry image pack`")
    _load(options, options.file)


def pack(options: Options) -> None:
    from wherry.kubelet.images import archives
    from wherry.kubelet.images.references import repository_of

    tag = options.tag if ":" in options.tag.rpartition("/")[2] else f"{options.tag}:latest"
    if not repository_of(tag) or "@" in tag:
        raise SetupError(f"{options.tag!r} is not an image's name. Use one such as hello:1, in lower case")
    if not options.output and not _sockets(options):
        return
    if options.output and options.output.is_file():
        confirm(options, f"This replaces {options.output}.", "nothing was written")
    busybox = archives.static_program("busybox") if options.busybox else None
    if options.busybox and not busybox:
        raise SetupError("--busybox needs a static busybox. Install busybox-static, or run `wherry doctor --fix`")
    try:
        layers = [*([archives.busybox_layer(busybox)] if busybox else []), archives.folder_layer(options.folder)]
        archive = archives.image_archive(tag, layers, shlex.split(options.line), options.user)
        if options.output:
            options.output.write_bytes(archive)
            return
    except OSError as error:
        raise SetupError(f"cannot use {error.filename}: {error.strerror}. Check the path") from None
    except ValueError as error:
        raise SetupError(f"--command cannot be split into words: {error}") from None
    _load(options, archive)


def list_images(options: Options) -> None:
    import asyncio

    if sockets := _sockets(options):
        rows = [("IMAGE", "ID", "SIZE"), *sorted({row for socket in sockets for row in asyncio.run(_rows(socket))})]
        width = max(len(row[0]) for row in rows)
        for name, digest, size in rows:
            print(f"{name:{width}}   {digest:12}   {size}")


async def _rows(socket: Path) -> list[tuple[str, str, str]]:
    from wherry.kubelet.container.runtime import RuntimeFailure
    from wherry.kubelet.cri.client import Cri

    try:
        with Cri(socket) as cri:
            images = await cri.images()
    except RuntimeFailure as failure:
        raise SetupError(f"{failure}. Start the cluster with `wherry up`") from None
    return sorted(
        (name, image.id.removeprefix("sha256:")[:12], f"{image.size / 10**6:.1f} MB")
        for image in images
        for name in image.repo_tags or image.repo_digests or ["<none>"]
    )
