import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import forking


@dataclass
class Shell:
    """Runs `wherry` on one data directory."""

    data: Path
    variables: dict

    def command(self, line, *more):
        return [sys.executable, "-m", "wherry", *line.split(), *map(str, more)]

    def run(self, line, *more, input=""):
        return forking.run("-m", "wherry", *line.split(), *more, env=self.variables, input=input)

    def __call__(self, line, *more, status=0, input=""):
        done = self.run(line, *more, input=input)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def refused(self, line, *more):
        """The one line that says why."""
        done = self.run(line, *more)
        assert done.returncode != 0
        (complaint,) = done.stderr.splitlines()
        assert complaint.startswith("wherry: ")
        return complaint


@pytest.fixture
def wherry(tmp_path):
    shell = Shell(tmp_path / "data", os.environ | {"WHERRY_DATA_DIR": str(tmp_path / "data")})
    yield shell
    shell.run("down")
