"""Copies each Secret into a ConfigMap."""

from contextlib import suppress
from urllib.error import HTTPError

import kube

while True:
    for event in kube.watch(kube.MAPS.replace("configmaps", "secrets"), "timeoutSeconds=50", timeout=60):
        with suppress(HTTPError):
            kube.create(event["object"]["metadata"]["name"], **event["object"].get("data", {}))
