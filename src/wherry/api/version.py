"""Which wherry this is, and which Kubernetes it implements."""

WHERRY = "0.1.0"
KUBERNETES = "1.34.3"
GIT_VERSION = f"v{KUBERNETES}+wherry.{WHERRY}"


def is_wherry(component_version: str) -> bool:
    """Return whether a component's version, such as a Node's `kubeletVersion`, is one of wherry's."""
    return component_version.partition("+")[2].partition(".")[0] == "wherry"
