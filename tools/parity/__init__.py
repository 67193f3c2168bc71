"""Plays the same requests against two Kubernetes API servers and reports where the replies differ."""

from pathlib import Path

CLIENT = "parity"  # The User-Agent, and so the default field manager.
DATA = Path(__file__).resolve().parents[2] / "tests" / "parity"


class Failure(Exception):
    """A case, or the whole run, cannot go on."""
