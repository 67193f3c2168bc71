"""Turning a request into a reply. `pipeline.py` is the path of every write."""
