"""Volumes: those of a pod, persistent ones, and claims."""
