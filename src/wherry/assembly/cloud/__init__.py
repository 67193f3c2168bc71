"""Joins a cluster to its cloud provider, and holds the built-in one."""
