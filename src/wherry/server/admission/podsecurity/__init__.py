"""Holds pods to the Pod Security Standards."""
