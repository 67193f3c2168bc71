"""A machine that joins a cluster: how it comes to trust it, is trusted, and runs its node."""
