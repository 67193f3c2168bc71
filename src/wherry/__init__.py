"""Kubernetes in Python."""
