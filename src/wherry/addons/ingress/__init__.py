"""The default ingress controller. aiohttp loads only once there is an Ingress to serve."""

from wherry.addons.ingress.classes import install, uninstall
from wherry.addons.ingress.controller import Ingresses
from wherry.addons.ingress.listeners import Listeners

__all__ = ["NAME", "Ingresses", "Listeners", "install", "uninstall"]

NAME = "ingress"
