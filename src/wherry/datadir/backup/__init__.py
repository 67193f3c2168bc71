"""Backups: a cluster's objects, keys, settings, volumes and images in one file."""
