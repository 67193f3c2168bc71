"""The default ingress controller. aiohttp loads only once there is an Ingress to serve."""

from wherry.addons.ingress.classes import offer, withdraw
from wherry.addons.ingress.controller import Ingresses
from wherry.addons.ingress.doors import Doors

__all__ = ["NAME", "Doors", "Ingresses", "offer", "withdraw"]

NAME = "ingress"
