"""Calls services over D-Bus, through systemd's `busctl`."""

import json
import subprocess
from typing import Any

from wherry.frozen import Frozen
from wherry.host.processes import search_path

_FLAGS = ("--json=short", "--allow-interactive-authorization=no", "--timeout=120")


class Interface(Frozen):
    service: str
    path: str
    name: str
    address: str = ""  # Of another bus than the system's.
    is_awaited: bool = False  # Whether the bus starts the service, or waits for it, if it is not there yet.

    def call(self, method: str, signature: str = "", *arguments: object) -> list[Any]:
        """Call a method, and return its results. An array's length comes before its items. Raises OSError."""
        bus = f"--address={self.address}" if self.address else "--system"
        flags = (bus, f"--auto-start={int(self.is_awaited)}", *_FLAGS)
        command = ["busctl", *flags, "call", "--", self.service, self.path, self.name, method, signature]
        result = subprocess.run(
            [*command, *map(str, arguments)], capture_output=True, text=True, env={"PATH": search_path()}, check=False
        )
        if result.returncode:
            raise OSError(f"{self.service} refused {method}: {' '.join(result.stderr.split())}")
        return list(json.loads(result.stdout)["data"]) if result.stdout else []
