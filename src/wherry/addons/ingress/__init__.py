"""The default ingress controller."""

from wherry.addons.ingress.classes import NAME, install, uninstall
from wherry.addons.ingress.controller import Ingresses

__all__ = ["NAME", "Ingresses", "install", "uninstall"]
