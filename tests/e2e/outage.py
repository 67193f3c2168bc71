"""`python -m tests.e2e.outage FLAG ARGUMENTS` is wherry, but its node gets 503s while the file FLAG exists."""

import runpy
import sys
from pathlib import Path

from wherry.api.errors import ApiError
from wherry.server.authz.components import ComponentClient
from wherry.server.authz.node import node_of

if __name__ == "__main__":
    flag, calling = Path(sys.argv.pop(1)), ComponentClient._calling

    def unless_cut_off(client, request):
        if node_of(client._user) and flag.exists():
            raise ApiError(503, "the API server cannot be reached")
        return calling(client, request)

    ComponentClient._calling = unless_cut_off
    runpy.run_module("wherry", run_name="__main__")
