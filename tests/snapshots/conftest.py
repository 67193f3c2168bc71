import json
import threading
from contextlib import closing
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from wherry.pki.kubeconfig import Kubeconfig


class Front(HTTPServer):
    """Stands before a cluster, notes each request, and lets `answer` or `rewrite` change the replies."""

    def __init__(self, config: Kubeconfig, path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.kubeconfig = path
        self.behind = HTTPSConnection(config.server.removeprefix("https://"), context=config.tls())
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
            code, reply = 200, front.rewrite(path, self._forward(path))
        body = json.dumps(reply).encode()
        self.send_response(code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _forward(self, path):
        self.server.behind.request("GET", path)
        with self.server.behind.getresponse() as response:
            assert response.status == 200
            return json.load(response)

    def log_message(self, *_):
        pass


@pytest.fixture
def front(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("wherry.snapshots.source._LONGEST_WAIT", 0)
    with Front(Kubeconfig.read(cluster.kubeconfig), tmp_path / "front.yaml") as server, closing(server.behind):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
