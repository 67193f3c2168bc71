"""Tries a change on a copy of a cluster, and says what gets worse."""
