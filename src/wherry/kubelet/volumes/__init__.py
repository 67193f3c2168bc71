"""Gives pods their volumes, and takes them back."""
