"""What a cloud provider implements. These names are public, and all else in the package is private."""

from wherry.cloud.interface import Instance, Instances, LoadBalancers, NodeGroup, NodeGroups, Routes

__all__ = ["Instance", "Instances", "LoadBalancers", "NodeGroup", "NodeGroups", "Routes"]
