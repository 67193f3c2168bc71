"""Packs one container image that holds every component, from this machine's Python and programs."""

import argparse
import io
import re
import ssl
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import wherry
from wherry.api.version import WHERRY
from wherry.components import COMPONENTS
from wherry.host.processes import find_program
from wherry.kubelet.images import archives

Files = Mapping[str, Path]  # By their places in the image.

TAG = f"localhost/wherry:{WHERRY}"
HOME = "/opt/wherry"
TOOLS = (
    *("nft", "ip", "mount", "umount"),
    *(f"iptables{variant}{job}" for variant in ("", "-nft", "-legacy") for job in ("", "-save", "-restore")),
)
UNUSED_PACKAGES = ("py-rattler",)  # It only installs kubectl.
UNUSED_LIBRARY = re.compile(r"(site-packages|dist-packages|test|idlelib|tkinter|ensurepip|config-.*)/|.*\.opt-\d\.pyc")
PYTHON = Path(sys._base_executable).resolve()
LAUNCHER = f"""#!{PYTHON} -IS
import sys

sys.path.append("{HOME}")
from wherry.cli import main

sys.exit(main())
"""


class PackError(Exception):
    """The machine lacks something that belongs in the image."""


def tree(folder: Path, place: str | Path) -> Files:
    return {f"{place}/{path.relative_to(folder)}": path for path in folder.rglob("*") if path.is_file()}


def python() -> Files:
    """Where it is on this machine, since it finds its library by that."""
    library = Path(sysconfig.get_path("stdlib")).resolve()
    files = {
        at: path for at, path in tree(library, library).items() if not UNUSED_LIBRARY.match(at, len(f"{library}/"))
    }
    trusted = ssl.get_default_verify_paths()
    return {**files, str(PYTHON): PYTHON, **({trusted.openssl_cafile: Path(trusted.cafile)} if trusted.cafile else {})}


def needed_by(name: str) -> Iterator[str]:
    for each in map(Requirement, metadata.requires(name) or ()):
        if each.name not in UNUSED_PACKAGES and (not each.marker or each.marker.evaluate({"extra": ""})):
            yield from (each.name, *needed_by(each.name))


def packages() -> Files:
    files = dict(tree(Path(wherry.__file__).parent, f"{HOME}/wherry"))
    for name in {"wherry", *needed_by("wherry")}:
        for file in metadata.files(name) or ():
            if ".." not in file.parts and file.suffix != ".pth" and (path := Path(file.locate())).is_file():
                files[f"{HOME}/{file}"] = path
                if (cached := path.parent / "__pycache__" / f"{path.stem}.{sys.implementation.cache_tag}.pyc").exists():
                    files[f"{HOME}/{file.parent}/__pycache__/{cached.name}"] = cached
    return files


def tools() -> Files:
    found = {name: find_program(name) for name in TOOLS}
    if missing := [name for name, path in found.items() if not path]:
        raise PackError(f"{', '.join(missing)} must be installed. Run `wherry doctor --fix`")
    extensions = (
        path for pattern in ("lib*/xtables/*.so", "lib/*/xtables/*.so") for path in Path("/usr").glob(pattern)
    )
    tables = filter(Path.exists, map(Path, ("/etc/protocols", "/etc/services")))
    programs = {f"/usr/sbin/{name}": Path(path) for name, path in found.items()}
    return programs | {str(path): path for path in (*extensions, *tables)}


def libraries(paths: Iterable[Path]) -> Files:
    """What the dynamic linker would load for these."""
    linked = [path for path in paths if ".so" in path.suffixes or path.parent.name.endswith("bin")]
    listing = subprocess.run(["ldd", *linked], capture_output=True, text=True, check=False).stdout
    return {name: Path(name) for name in re.findall(r"(/\S+) \(0x", listing)}


def layer(files: Files) -> bytes:
    """Times are kept, as compiled modules hold only with them. A file that has several names is stored once."""
    stored: dict[Path, str] = {}
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for place, path in sorted(files.items()):
            entry, status = tarfile.TarInfo(place.lstrip("/")), path.stat()
            entry.mode, entry.mtime = 0o755 if status.st_mode & 0o100 else 0o644, int(status.st_mtime)
            if (first := stored.setdefault(path.resolve(), entry.name)) != entry.name:
                entry.type, entry.linkname = tarfile.LNKTYPE, first
                archive.addfile(entry)
            else:
                entry.size = len(content := path.read_bytes())
                archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def commands() -> bytes:
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        entry = tarfile.TarInfo("usr/local/bin/wherry")
        entry.size, entry.mode = len(LAUNCHER.encode()), 0o755
        archive.addfile(entry, io.BytesIO(LAUNCHER.encode()))
        for component in COMPONENTS:
            link = tarfile.TarInfo(f"usr/local/bin/{component.upstream}")
            link.type, link.linkname = tarfile.SYMTYPE, "wherry"
            archive.addfile(link)
    return out.getvalue()


def image(tag: str = TAG) -> bytes:
    if not (busybox := archives.static_program("busybox")):
        raise PackError("busybox-static must be installed. Run `wherry doctor --fix`")
    base, own = {**python(), **tools()}, packages()
    base |= libraries([*base.values(), *own.values()])
    layers = [archives.busybox_layer(busybox), layer(base), layer(own), commands()]
    return archives.image_archive(tag, layers, ["wherry", "--help"])


def main() -> None:
    parser = argparse.ArgumentParser("scripts/image", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE", help="for `wherry image import`, ctr, docker or podman")
    parser.add_argument("--tag", default=TAG, help="(default: %(default)s)")
    options = parser.parse_args()
    try:
        options.file.write_bytes(image(options.tag))
    except (PackError, OSError) as error:
        parser.exit(1, f"image: {error}\n")
    print(f"{options.file} holds {options.tag}")


if __name__ == "__main__":
    main()
