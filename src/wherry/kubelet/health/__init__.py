"""Measures a real node, and acts when it runs short or goes wrong."""
