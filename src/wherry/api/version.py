"""Which wherry this is, and which Kubernetes it implements."""

WHERRY = "0.1.0"
KUBERNETES = "1.34.3"
GIT_VERSION = f"v{KUBERNETES}+wherry.{WHERRY}"
