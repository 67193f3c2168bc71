"""A Kubernetes client of the standard library alone, which costs the tests' operators no time to import."""

import base64
import json
import os
import re
import ssl
import urllib.request
from pathlib import Path

CONFIG = dict(re.findall(r"([\w-]+): (\S+)", Path(os.environ["KUBECONFIG"]).read_text()))
MAPS = f"/api/v1/namespaces/{CONFIG['namespace']}/configmaps"
_TLS = ssl.create_default_context(cadata=base64.b64decode(CONFIG["certificate-authority-data"]).decode())


def send(path, body=None, method=None, timeout=None):
    headers = {"Authorization": f"Bearer {CONFIG['token']}", "Content-Type": "application/json"}
    request = urllib.request.Request(
        CONFIG["server"] + path, body and json.dumps(body).encode(), headers, method=method
    )
    return urllib.request.urlopen(request, timeout=timeout, context=_TLS)


def create(name, **data):
    with send(MAPS, {"metadata": {"name": name}, "data": data}) as reply:
        return json.load(reply)


def watch(path, query="", timeout=None):
    with send(f"{path}?watch=1&{query}", timeout=timeout) as lines:
        yield from map(json.loads, lines)
