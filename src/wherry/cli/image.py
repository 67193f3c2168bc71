"""`wherry image`: gets images onto the nodes without a registry."""

import shlex
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from wherry.cli.parsing import Commands, Options, add_data_dir, command, confirm, data_directory, invocation
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.cli.cluster_images import ClusterImages

R = TypeVar("R")
_SIMULATED = "This cluster is simulated: its pods run nothing, so it needs no images and keeps none."


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "image", help="import, make, list, export and remove images", description="Work with the cluster's images."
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
    listing = command(actions, "list", "list the images, and the nodes that have each", list_images)
    listing.add_argument("--node", metavar="NAME", help="only those of this node")
    exporting = command(actions, "export", "write images of this machine as one OCI tar", export)
    exporting.add_argument("names", nargs="+", metavar="NAME")
    exporting.add_argument("--output", type=Path, required=True, metavar="FILE")
    exporting.add_argument("--yes", action="store_true", help="do not ask before replacing the file")
    removing = command(actions, "remove", "remove images from every node", remove)
    removing.add_argument("names", nargs="+", metavar="NAME")
    removing.add_argument("--yes", action="store_true", help="do not ask if pods still use one")


def _sockets(options: Options) -> dict[str, Path]:
    """Return the socket of the runtime of each node here. A simulated cluster has none, which this then says."""
    from wherry.datadir.nodes import node_specs
    from wherry.kubelet.runtimes.containerd import socket_of

    directory = data_directory(options)
    settings = directory.existing_settings()
    if settings.runtime == "simulated":
        print(_SIMULATED)
        return {}
    endpoint = settings.runtime_endpoint or None
    sockets = {spec.name: socket_of(spec.directory, endpoint) for spec in node_specs(settings, directory)}
    if not (sockets and all(map(Path.exists, sockets.values()))):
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
        for socket in sockets.values():
            names = asyncio.run(import_archive(socket, archive))
    except OSError as error:
        raise SetupError(
            f"cannot load the image ({error}). It must be a tar as `docker save` writes, or OCI's"
        ) from None
    if not names:
        raise SetupError("no image in the archive has a name. Save it by its tag, as in `docker save app:1`")
    for name in names:
        print(f"Loaded {name}" + ", which pods must use with imagePullPolicy: IfNotPresent" * name.endswith(":latest"))
    _with_cluster(options, sockets, lambda images: images.share(names))
    if data_directory(options).existing_settings().joined:
        print("Only this node has it. An image that is imported on a server reaches every node.")


def _with_cluster(options: Options, sockets: dict[str, Path], work: "Callable[[ClusterImages], Awaitable[R]]") -> R:
    import asyncio

    from wherry.cli import cluster_images

    async def run() -> R:
        async with cluster_images.opened(data_directory(options), sockets) as images:
            return await work(images)

    return asyncio.run(run())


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
    if not (sockets := _sockets(options)):
        return
    by_node = _with_cluster(options, sockets, lambda images: images.by_node())
    if options.node and options.node not in by_node:
        raise SetupError(f"no node {options.node} answers. These do: {', '.join(by_node)}")
    holders: dict[tuple[str, str], list[str]] = {}
    sizes = {}
    for node, images in sorted(by_node.items()):
        for image in images if options.node in (None, node) else ():
            holders.setdefault((image.name, image.id), []).append(node)
            sizes[image.id] = f"{image.size / 10**6:.1f} MB"
    rows = [("IMAGE", "ID", "SIZE", "NODES")]
    for (name, key), nodes in sorted(holders.items()):
        rows.append((name, key.removeprefix("sha256:")[:12], sizes[key], ",".join(nodes)))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for *cells, nodes_cell in rows:
        print("   ".join([*map(str.ljust, cells, widths), nodes_cell]))


def _known(given: list[str], present: Collection[str]) -> list[str]:
    """Return the images' full names."""
    from wherry.explain.text import suggestion
    from wherry.kubelet.images.references import full_name

    names = [full_name(name) or name for name in given]
    if missing := next((name for name in names if name not in present), None):
        raise SetupError(f"there is no image {missing}.{suggestion(missing, present) or ' See `wherry image list`'}")
    return names


def export(options: Options) -> None:
    from wherry.files import replacing
    from wherry.kubelet.images import ctr

    if not (sockets := _sockets(options)):
        return

    async def local_names(images: "ClusterImages") -> dict[str, set[str]]:
        return {node: {image.name for image in await images.local(node)} for node in sockets}

    held = _with_cluster(options, sockets, local_names)
    names = _known(options.names, set().union(*held.values()))
    node = next((node for node in sockets if held[node].issuperset(names)), None)
    if not node:
        raise SetupError("no one node of this machine has all these images. Export them one at a time")
    is_stream = options.output.exists() and not options.output.is_file()
    if options.output.is_file():
        confirm(options, f"This replaces {options.output}.", "nothing was written")
    try:
        with options.output.open("wb") if is_stream else replacing(options.output.resolve()) as file:
            ctr.export(sockets[node], names, file)
    except OSError as error:
        raise SetupError(f"cannot write {options.output}: {error.strerror or error}") from None


def remove(options: Options) -> None:
    from wherry.explain.text import listed
    from wherry.kubelet.images.references import SANDBOX_IMAGE

    if not (sockets := _sockets(options)):
        return
    is_joined = bool(data_directory(options).existing_settings().joined)

    async def work(images: "ClusterImages") -> list[str]:
        if not (images.knows_other_nodes or is_joined):
            raise SetupError(f"wherry must run to remove an image. Start it with `{invocation(options, 'up')}`")
        names = _known(options.names, {image.name for held in (await images.by_node()).values() for image in held})
        if SANDBOX_IMAGE in names:
            raise SetupError(f"every pod needs {SANDBOX_IMAGE}, so it cannot be removed")
        if users := await images.users(names):
            pods = listed("/".join(pod.key) for pod in users)
            confirm(options, f"These pods use it, and may not be able to start again: {pods}.", "nothing was removed")
        await images.remove(names)
        return names

    for name in _with_cluster(options, sockets, work):
        print(f"Removed {name}" + " from this node" * is_joined)
