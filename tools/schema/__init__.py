"""Regenerates the built-in types from the reference binaries: `python -m tools.schema`."""
