"""What the scripts that `wherry envtest` writes run."""

import sys
from importlib import import_module

from wherry.config.errors import SetupError

try:
    import_module(f"wherry.cluster.envtest.{sys.argv[1]}").main(sys.argv[2:])
except SetupError as error:
    sys.exit(f"wherry: {error}")
except KeyboardInterrupt:
    sys.exit(130)
