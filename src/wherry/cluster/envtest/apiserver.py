"""A `kube-apiserver` that keeps its objects in memory, and can run the rest of a simulated cluster too."""

from collections.abc import Sequence

from wherry.components import apiserver
from wherry.components.flag_support import FlagSupport
from wherry.components.process import Process, run

FLAGS = apiserver.FLAGS | FlagSupport(
    supported="controllers? nodes", ignored="etcd-prefix storage-backend", only={"insecure-port": ("0",)}
)


async def _start(process: Process) -> None:
    from wherry.components.apiserver import options, serving
    from wherry.components.versions import level_of
    from wherry.config.settings import UNSTATED_VERSION
    from wherry.store.journals.memory import MemoryJournal

    flags = process.flags
    settings = options.settings_of(flags, "127.0.0.1", nodes=flags.number("nodes", 1))
    settings = settings.at_level(level_of(flags, UNSTATED_VERSION))
    has_components = flags.is_on("controllers", default="nodes" in flags)
    await serving.serve(process, settings, MemoryJournal(), has_components=has_components)


def main(words: Sequence[str]) -> None:
    run("kube-apiserver", FLAGS, _start, words)
