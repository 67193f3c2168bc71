"""Gives LoadBalancer Services their addresses: those of the nodes, or their own from a pool."""

from wherry.addons.loadbalancer.shared import LoadBalancer

__all__ = ["NAME", "LoadBalancer"]

NAME = "load-balancer"
