import socketserver
import ssl
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class _Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(2**16):
            self.request.sendall(data)


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        status, body = self.server.answer(self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def local_server():
    """Starts a server on loopback: an echo or, given `answer(path, body)`, one for HTTP."""

    def start(answer=None, tls: ssl.SSLContext | None = None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Pages if answer else _Echo)
        server.answer, server.paths, server.port = answer, [], server.server_address[1]
        server.handle_error = lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.server_close)
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def run_kubectl(kubectl, cluster, tmp_path):
    def run(*words, spdy=False, start=False, **options):
        command = [kubectl, "--kubeconfig", cluster.kubeconfig, "--cache-dir", tmp_path, *words]
        switches = ("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS")
        env = dict.fromkeys(switches, str(not spdy).lower())
        if start:
            return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, **options)
        return subprocess.run(command, capture_output=True, timeout=60, env=env, **options)

    return run
