"""Touching the machine: namespaces, mounts, supervised processes and installed programs."""
