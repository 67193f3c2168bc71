"""Enforces the Pod Security Standards."""
