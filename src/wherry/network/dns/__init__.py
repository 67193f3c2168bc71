"""The name server of a node."""
