"""Serves `/version`."""

import platform
import sys

from aiohttp import web

from wherry.api import version
from wherry.api.codecs import json
from wherry.server.http import replies
from wherry.server.http.negotiation import JSON

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


async def serve_version(http: web.BaseRequest) -> web.StreamResponse:
    major, minor, _ = version.KUBERNETES.split(".")
    info = {
        "major": major,
        "minor": minor,
        "emulationMajor": major,
        "emulationMinor": minor,
        "minCompatibilityMajor": major,
        "minCompatibilityMinor": str(int(minor) - 1),
        "gitVersion": version.GIT_VERSION,
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": f"python{platform.python_version()}",
        "compiler": sys.implementation.name,
        "platform": f"{sys.platform}/{_ARCHITECTURES.get(platform.machine(), platform.machine())}",
    }
    return await replies.send(http, [json.encode(info)], JSON)
