"""Upstream Kubernetes on loopback, as the reference to compare behaviour and speed with."""

from tools.reference.processes import StartError, control_plane
from tools.reference.release import VERSION, binaries

__all__ = ["VERSION", "StartError", "binaries", "control_plane"]
