"""Serves `/statusz` and `/flagz`: as text for people, or as objects of `config.k8s.io` for programs."""

import platform
from collections.abc import Collection, Mapping
from datetime import datetime

from aiohttp import web

from wherry.api.codecs import json
from wherry.api.errors import ApiError
from wherry.api.level import ApiLevel
from wherry.api.types.meta import StatusDetails
from wherry.api.values import Json, Time
from wherry.clock import RealClock

_GROUP = "config.k8s.io"
_VERSIONS = ("v1beta1", "v1alpha1")
_JSON, _YAML = "application/json", "application/yaml"
_LISTED = ("flagz", "healthz", "livez", "metrics", "readyz", "statusz", "version")


class ZPages:
    def __init__(self, component: str, level: ApiLevel, paths: Collection[str], started: datetime) -> None:
        self._component, self._level, self._paths = component, level, paths
        self._started = Time.of(started)
        gates = ",".join(f"{gate}={str(is_on).lower()}" for gate, is_on in level.switches().items())
        self.flags = {"emulated-version": level.version, "feature-gates": gates}

    async def statusz(self, http: web.BaseRequest) -> web.StreamResponse:
        facts = {
            "startTime": str(self._started),
            "uptimeSeconds": max(int((RealClock().now() - self._started).total_seconds()), 0),
            "goVersion": f"python{platform.python_version()}",
            "binaryVersion": self._level.release,
            "emulationVersion": self._level.version,
        }
        paths = [f"/{path}" for path in _LISTED if path in self._paths]
        titles = ("Started", "Up (seconds)", "Go version", "Binary version", "Emulation version", "Paths")
        lines = dict(zip(titles, (*facts.values(), " ".join(paths)), strict=True))
        return self._page(http, "Statusz", {**facts, "paths": paths}, lines)

    async def flagz(self, http: web.BaseRequest) -> web.StreamResponse:
        return self._page(http, "Flagz", {"flags": self.flags}, dict(sorted(self.flags.items())))

    def _page(self, http: web.BaseRequest, kind: str, content: Json, lines: Mapping[str, object]) -> web.Response:
        for offer in (http.headers.get("Accept") or "*/*").split(","):
            media, *parameters = (part.strip() for part in offer.split(";"))
            options = dict(parameter.partition("=")[::2] for parameter in parameters)
            if media in ("*/*", "text/*", "text/plain"):
                heading = f"\n{self._component} {kind.lower()}\n"
                heading += "This page is for people to read, and its form may change.\n\n"
                text = heading + "".join(f"{title}: {value}\n" for title, value in lines.items())
                return web.Response(text=text, headers={"X-Content-Type-Options": "nosniff"})
            is_asked = (options.get("g"), options.get("as")) == (_GROUP, kind) and options.get("v") in _VERSIONS
            if media in (_JSON, _YAML) and is_asked:  # JSON is YAML too.
                version = options["v"]
                envelope = {"kind": kind, "apiVersion": f"{_GROUP}/{version}", "metadata": {"name": self._component}}
                headers = {"Content-Type": f"{media};as={kind};g={_GROUP};v={version}"}
                return web.Response(body=json.encode(envelope | content), headers=headers)
        raise ApiError(
            406, f"ask for text/plain, or for {_JSON};g={_GROUP};v={_VERSIONS[0]};as={kind}", details=StatusDetails()
        )
