"""A `kube-apiserver` that takes upstream's flags, and keeps its objects in memory."""

import asyncio
import logging
import signal
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING

from wherry.cluster.envtest import flags
from wherry.cluster.envtest.options import HELP, Options
from wherry.cluster.errors import SetupError

if TYPE_CHECKING:
    from wherry.cluster.running import Running
    from wherry.pki.keyring import Keyring


def main(words: Sequence[str]) -> None:
    """envtest runs it for its help first, so that much is kept quick."""
    given = flags.read(words)
    if "help" in given:
        print(HELP)
        return
    from wherry.cluster import listening
    from wherry.cluster.loop import new_loop

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    options = Options(given)
    with listening.bind(options.settings) as listener, asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(_serve(options, listener))


def _keyring(options: Options) -> "Keyring":
    from wherry.pki.keyring import Keyring
    from wherry.pki.tokens import Signer

    keyring = Keyring()
    if key := options.file("service-account-signing-key-file"):
        try:
            keyring.signer = Signer(key)
            keyring.signer.sign({})
        except Exception as error:  # noqa: BLE001
            raise SetupError(f"--service-account-signing-key-file must hold a P-256 key: {error}") from None
    return keyring


async def _start(running: "Running", options: Options, listener: socket.socket) -> None:
    from wherry.pki import tls
    from wherry.server.authn.certificates import Trust
    from wherry.server.authz.access import Permissive

    server = running.server
    if options.allows_all:
        server.authorizer.authorities.append(Permissive())
    try:
        if authority := options.file("client-ca-file"):
            server.authenticator.trusts.append(Trust.of(authority))
        pair = options.serving_pair()
        context = tls.for_server(*pair, *(trust.pem for trust in server.authenticator.trusts)) if pair else None
    except (ValueError, OSError) as error:
        raise SetupError(f"the serving certificate, its key or --client-ca-file cannot be used: {error}") from None
    if options.has_controllers:
        await running.start_components()
    await running.serve(listener, tls=context)
    await asyncio.Event().wait()


async def _serve(options: Options, listener: socket.socket) -> None:
    from wherry.cluster.running import run
    from wherry.store.journals.memory import MemoryJournal
    from wherry.tasks import first_of

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with run(options.settings, MemoryJournal(), _keyring(options)) as running:
        await first_of(_start(running, options, listener), stopping.wait(), running.tasks.raise_failure())
