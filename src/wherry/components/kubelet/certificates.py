"""A kubelet's two certificates: given to it, or asked for by signing request and then renewed."""

import logging
import ssl
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from wherry.api.codecs import yaml
from wherry.client.base import Client
from wherry.client.failover import FailoverClient
from wherry.components import connecting, ports
from wherry.components.flags import Flags
from wherry.components.kubelet.options import root_of
from wherry.components.process import Process
from wherry.config.errors import SetupError
from wherry.files import write_private
from wherry.frozen import replace
from wherry.host.inotify import watching
from wherry.kubelet.certificate_manager import CertificateStore, request_certificate, rotate
from wherry.pki import tls
from wherry.pki.authority import Credential
from wherry.pki.kubeconfig import Kubeconfig
from wherry.tasks import Signal

log = logging.getLogger(__name__)
_SERVING_FILES = ("client-ca-file", "tls-cert-file", "tls-private-key-file")


def _store(flags: Flags, purpose: str) -> CertificateStore:
    return CertificateStore(Path(flags.path("cert-dir") or root_of(flags) / "pki"), purpose)


def _must_bootstrap(flags: Flags, store: CertificateStore) -> bool:
    is_there, has_lapsed = Path(flags.text("kubeconfig")).is_file(), store.current.exists() and not store.certificate()
    return bool(flags.text("bootstrap-kubeconfig")) and (has_lapsed or not is_there)


def _write_kubeconfig(path: Path, config: Kubeconfig, store: CertificateStore) -> None:
    """Write a kubeconfig that names the link to the current certificate, and so outlasts each rotation."""
    document = yaml.parse(replace(config, certificate=b"", key=b"", token="").text(), lambda _: None)
    document["users"][0]["user"] = dict.fromkeys(("client-certificate", "client-key"), str(store.current))
    if config.server_name:
        document["clusters"][0]["cluster"]["tls-server-name"] = config.server_name
    path.parent.mkdir(parents=True, exist_ok=True)
    write_private(path, yaml.encode(document))


async def node_client(process: Process, node: str) -> FailoverClient:
    flags, tasks = process.flags, process.tasks
    store, path = _store(flags, "client"), Path(flags.required("kubeconfig"))
    if _must_bootstrap(flags, store):
        config = connecting.kubeconfig(flags, "bootstrap-kubeconfig")
        ask = partial(request_certificate, connecting.connect(process, config), node)
        store.keep(await connecting.retry_until_available(tasks, ask))
        _write_kubeconfig(path, config, store)
    config, rotates = connecting.kubeconfig(flags), flags.is_on("rotate-certificates")
    if rotates and config.certificate and not store.certificate():
        store.keep(Credential(config.certificate + b"\n", b"" if config.key == config.certificate else config.key))
    if rotates and store.certificate():
        config = replace(config, certificate=store.credential().certificate, key=store.credential().key)
    client = FailoverClient(config, tasks, process.name)
    process.stack.push_async_callback(client.close)
    if rotates:
        ask = partial(request_certificate, client, node)
        renewing = rotate(store, ask, lambda new: client.present(new.certificate, new.key), tasks)
        tasks.spawn(renewing, "rotation of the client certificate")
    return client


async def restart_at_new_files(process: Process) -> None:
    """Start the kubelet afresh once its client authority or its given certificate has been replaced by a fit one."""
    flags, changed = process.flags, Signal(process.tasks)
    names = [name for name in _SERVING_FILES if flags.text(name)]
    if not names:
        return
    contents = [flags.file(name) for name in names]
    with watching(Path(flags.path(names[0])).parent, changed.set) as watch:
        for name in names:
            watch(Path(flags.path(name)).parent)
        while not process.restarting.is_set():
            await changed.wait()
            with suppress(SetupError):  # The files may be only half written.
                present = [flags.file(name) for name in names]
                if present != contents and all(present):
                    ports.serving_context(flags, ports.serving_pair(flags, "kubelet"), flags.file("client-ca-file"))
                    log.info("starting afresh, as a certificate has been replaced")
                    process.restarting.set()


def serving_context(process: Process, client: Client, hosts: Sequence[str]) -> ssl.SSLContext:
    """Return the TLS context of the kubelet's port.

    The first host is the node's name. Until a signing request is approved, it shows a certificate of its own making.
    """
    flags, store = process.flags, _store(process.flags, "server")
    rotates = flags.is_on("rotate-server-certificates")
    pair = store.credential() if rotates and store.certificate() else ports.serving_pair(flags, "kubelet", (*hosts,))
    context = ports.serving_context(flags, pair, flags.file("client-ca-file"))

    async def present(new: Credential) -> None:
        tls.present(context, new.certificate, new.key)

    if rotates:
        renewing = rotate(store, partial(request_certificate, client, hosts[0], hosts), present, process.tasks)
        process.tasks.spawn(renewing, "rotation of the serving certificate")
    return context
