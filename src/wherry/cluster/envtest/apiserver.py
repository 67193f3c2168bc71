"""A `kube-apiserver` that keeps its objects in memory, and can run the rest of a simulated cluster too."""

from collections.abc import Sequence

from wherry.cluster.components import apiserver
from wherry.cluster.components.process import Process, run
from wherry.cluster.components.terms import Terms

TERMS = apiserver.TERMS | Terms(
    honoured="controllers? nodes", harmless="etcd-prefix storage-backend", only={"insecure-port": ("0",)}
)


async def _start(process: Process) -> None:
    from wherry.cluster.components.apiserver import options, serving
    from wherry.store.journals.memory import MemoryJournal

    flags = process.flags
    settings = options.settings_of(flags, "127.0.0.1", nodes=flags.number("nodes", 1))
    has_components = flags.is_on("controllers", default="nodes" in flags)
    await serving.serve(process, settings, MemoryJournal(), has_components=has_components)


def main(words: Sequence[str]) -> None:
    run("kube-apiserver", TERMS, _start, words)
