"""Puts the HTTP side of an API server together."""

from wherry.server.api import ApiServer
from wherry.server.http import pods
from wherry.server.http.front import Front
from wherry.server.http.openapi import OpenApi


def assemble_front(server: ApiServer, dial: pods.Dial) -> Front:
    front = Front(server)
    front.resources.streams |= pods.PodStreams(server, dial).streams()
    front.paths["openapi"] = OpenApi(server).handle
    return front
