"""Starts each of the two control planes that are compared. Both are ready once a pod can be made."""

import json
import subprocess
import sys
from contextlib import contextmanager

import tools.reference


@contextmanager
def upstream(folder, programs=None):
    with tools.reference.control_plane(folder, programs=programs) as kubeconfig:
        yield kubeconfig


@contextmanager
def wherry(folder, *flags, runtime="simulated", nodes=0, **settings):
    """On SQLite, with all that is on by default."""
    (folder / "config.json").write_text(json.dumps(settings))
    command = [sys.executable, "-m", "wherry", "up", "--data-dir", folder / "data", "--config", folder / "config.json"]
    command += ["--runtime", runtime, "--nodes", str(nodes), "--port", "0", *flags]
    command += ["--kubernetes-version", tools.reference.VERSION]
    with (
        (folder / "wherry.log").open("a") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            assert b"ready" in process.stdout.readline(), (folder / "wherry.log").read_text()
            yield folder / "data" / "kubeconfig"
        finally:
            process.terminate()
