"""What stops a cluster from starting."""


class SetupError(Exception):
    """A command cannot go on. The message is one line that names the cause and the remedy."""
