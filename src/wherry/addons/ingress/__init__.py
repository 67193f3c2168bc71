"""The default ingress controller."""

from wherry.addons.ingress.classes import install, uninstall
from wherry.addons.ingress.controller import Ingresses

__all__ = ["NAME", "Ingresses", "install", "uninstall"]

NAME = "ingress"
