"""Deployments: which ReplicaSet is current, how large each should be, and what the status says."""
