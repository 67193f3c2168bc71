import json
import ssl
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from wherry.pki.kubeconfig import Kubeconfig


class Front(ThreadingHTTPServer):
    """Stands before a cluster, notes each request, and lets `answer` or `rewrite` change the replies."""

    def __init__(self, config: Kubeconfig, path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.config, self.trust, self.kubeconfig = config, config.tls(), path
        self.requests = []
        self.answer = lambda path: None  # Or a status, for a refusal.
        self.rewrite = lambda path, reply: reply
        path.write_bytes(Kubeconfig(f"http://127.0.0.1:{self.server_port}").text())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        front = self.server
        front.requests.append(self.path)
        path = self.path.removeprefix("http://cluster.test")
        code, reply = front.answer(path), {"kind": "Status", "message": "planted"}
        if not code:
            code, reply = 200, front.rewrite(path, self._forward(front.config.server + path, front.trust))
        body = json.dumps(reply).encode()
        self.send_response(code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _forward(self, url, trust: ssl.SSLContext):
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        with opener.open(url) as response:
            return json.load(response)

    def log_message(self, *_):
        pass


@pytest.fixture
def front(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("wherry.snapshots.source._LONGEST_WAIT", 0)
    with Front(Kubeconfig.read(cluster.kubeconfig), tmp_path / "front.yaml") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
