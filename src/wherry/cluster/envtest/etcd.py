"""An `etcd` that only says that it is healthy: the API server keeps its objects itself."""

import signal
import socket
import sys
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from wherry.components.flags import split
from wherry.config.errors import SetupError

_LISTEN = "listen-client-urls"
_USUAL = (_LISTEN, "advertise-client-urls", "listen-peer-urls", "data-dir", "unsafe-no-fsync")


class _Health(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if urlsplit(self.path).path != "/health":
            self.send_error(501, "wherry's etcd holds nothing")
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"health":"true","reason":""}')

    def log_message(self, *_: object) -> None:
        """envtest asks ten times a second."""


def main(words: Sequence[str]) -> None:
    flags = dict(split(words))
    if "help" in flags:
        print(__doc__, *(f"  --{name}" for name in _USUAL), sep="\n")
        return
    for name in flags.keys() - _USUAL:
        print(f"wherry: etcd holds nothing here, so --{name} has no effect", file=sys.stderr)
    url = urlsplit((flags.get(_LISTEN) or "http://127.0.0.1:2379").partition(",")[0])
    if url.scheme != "http" or not url.hostname:
        raise SetupError(f"--{_LISTEN} must be a URL that begins with http://")

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in (url.hostname or "") else socket.AF_INET

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with Server((url.hostname, url.port or 2379), _Health) as server:
            server.serve_forever(3600)
    except (OSError, ValueError) as error:
        raise SetupError(f"etcd cannot listen at {url.geturl()}: {error}") from None
