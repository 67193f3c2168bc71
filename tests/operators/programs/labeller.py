"""Serves a webhook that labels what it is shown, at the port and with the certificate of controller-runtime."""

import base64
import json
import ssl
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import kube


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(0.5)
        namespace = json.load(kube.send("/api/v1/namespaces/default"))["metadata"]["uid"]
        patch = json.dumps([{"op": "add", "path": "/metadata/labels", "value": {"seen-in": namespace}}])
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
        review["response"]["patch"] = base64.b64encode(patch.encode()).decode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


time.sleep(1)  # As while it waits for a certificate of its own.
folder = f"{tempfile.gettempdir()}/k8s-webhook-server/serving-certs"
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(f"{folder}/tls.crt", f"{folder}/tls.key")
server = ThreadingHTTPServer(("127.0.0.1", 9443), Webhook)
server.socket = tls.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, args=[3600]).start()
