"""A component's own ports: their sockets, their certificate, and the answers about its health."""

import ipaddress
import os
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

from wherry.components.flags import Flags
from wherry.components.process import Process
from wherry.config.errors import SetupError
from wherry.pki import tls
from wherry.pki.authority import Credential
from wherry.pki.keyring import Keyring
from wherry.wire.http import Handler, HttpServer


def bind(process: Process, address: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ipaddress.ip_address(address).version == 6 else socket.AF_INET
        listener = socket.create_server((address, port), family=family, backlog=1024)
    except (OSError, ValueError, OverflowError) as error:
        why = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise SetupError(f"{process.name} cannot listen on port {port} of {address}: {why}") from None
    return process.stack.enter_context(listener)


async def serve(process: Process, handler: Handler, listener: socket.socket, context: ssl.SSLContext | None) -> None:
    http = HttpServer(handler)
    process.stack.push_async_callback(http.close)
    await http.listen(listener, context)


def serving_pair(flags: Flags, stem: str, hosts: tuple[str, ...] = ()) -> Credential:
    """Return the certificate that the flags name, or else that in --cert-dir, or else a self-signed one."""
    usual = Path(flags.text("cert-dir"), f"{stem}.crt")
    if flags.text("tls-cert-file"):
        flags.required("tls-private-key-file")
    elif not (flags.text("cert-dir") and usual.exists()):
        return Keyring().authority().for_server(stem[:64], ("localhost", "127.0.0.1", *hosts))
    return Credential(flags.file("tls-cert-file", usual), flags.file("tls-private-key-file", usual.with_suffix(".key")))


def serving_context(flags: Flags, pair: Credential, *client_authorities: bytes) -> ssl.SSLContext:
    try:
        return tls.for_server(pair.certificate, pair.key, *client_authorities)
    except (OSError, ValueError) as error:
        raise SetupError(f"--tls-cert-file, its key or {flags.origin('client-ca-file')} is unfit: {error}") from None


def health(is_ready: Callable[[], bool] = lambda: True, ready_paths: tuple[str, ...] = ("readyz",)) -> Handler:
    """Return the handler of a health port.

    A fault in any task ends the process, so one that answers at all is alive.
    """

    async def answer(request: web.BaseRequest) -> web.Response:
        path = request.path.strip("/").partition("/")[0]
        if path not in ("healthz", "livez", "readyz"):
            return web.Response(status=404, text="this port serves only /healthz, /livez and /readyz")
        is_well = path not in ready_paths or is_ready()
        return web.Response(status=200 if is_well else 503, text="ok" if is_well else "not ready")

    return answer


async def serve_health(process: Process, usual_port: int) -> None:
    """Serve the health checks over HTTPS, at --secure-port."""
    flags = process.flags
    if port := flags.number("secure-port", usual_port):
        context = serving_context(flags, serving_pair(flags, process.name))
        await serve(process, health(), bind(process, flags.text("bind-address", "0.0.0.0"), port), context)
