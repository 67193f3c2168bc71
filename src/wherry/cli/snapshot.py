"""`wherry snapshot`: copy the objects of any cluster to a file."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from wherry.cli.parsing import Commands, Options, Parser, command, confirm
from wherry.config.errors import SetupError

if TYPE_CHECKING:
    from wherry.snapshots.contents import Contents


def register(commands: Commands) -> None:
    parser = command(commands, "snapshot", "copy the objects of any cluster to a file, without Secrets' values", run)
    parser.add_argument("file", type=Path, metavar="FILE", help="the snapshot to write")
    add_source(parser)
    parser.add_argument("-y", "--yes", action="store_true", help="overwrite the file without asking")


def add_source(parser: Parser) -> None:
    parser.add_argument("--kubeconfig", type=Path, metavar="FILE", help="the cluster to read (default: kubectl's)")
    parser.add_argument("--context", default="", metavar="NAME", help="the kubeconfig's context (default: its current)")


def read_source(options: Options) -> "Contents":
    """Raises SnapshotError."""
    from wherry.cli import kubeconfig
    from wherry.snapshots import reading

    is_own = hasattr(options, "data_dir") and not options.kubeconfig
    return reading.from_kubeconfig(kubeconfig.location(options) if is_own else options.kubeconfig, options.context)


def run(options: Options) -> None:
    from wherry.explain.text import counted, one_line
    from wherry.snapshots import file
    from wherry.snapshots.contents import SnapshotError

    path: Path = options.file
    if path.is_dir() or not path.parent.is_dir():
        raise SetupError(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}")
    overwrites = path.exists()
    if overwrites:
        confirm(options, f"This overwrites {path}.", f"{path} exists, and is left as it is")
    try:
        contents = read_source(options)
        file.write(contents, path, overwrite=overwrites or options.yes)
    except SnapshotError as error:
        raise SetupError(one_line(str(error))) from None
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None
    for name, unread in contents.unread.items():
        print(one_line(f"Left out {name}: {unread.why}."), file=sys.stderr)
    print(f"Wrote {counted(contents.count, 'object')} of Kubernetes {one_line(contents.version)} to {path}.")
