"""What stops a cluster from starting."""


class SetupError(Exception):
    """The message is one line that names the cause and the remedy."""
