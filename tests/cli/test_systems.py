"""What keeps the simulation working on Windows and macOS, as far as Linux can show it."""

import subprocess
import sys

UNIX_ONLY = ("fcntl", "grp", "pwd", "resource", "termios", "uvloop", "wherry.host.mounts", "wherry.system.posix")
AS_ON_MACOS = """
import sys
from wherry.system import system
system.CAN_FORK = False
from wherry.cli import main
sys.exit(main())
"""


def test_a_cluster_in_memory_needs_no_module_that_only_unix_has():
    program = f"""
import asyncio, sys
sys.modules.update(dict.fromkeys({UNIX_ONLY}))
from wherry import AsyncCluster

async def main():
    async with AsyncCluster(apply="examples/hello/hello.yaml") as cluster:
        print((await cluster.why("deployment", "hello")).healthy, cluster.kubeconfig.exists())

asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "True True\n", done.stderr


def test_a_cluster_detaches_where_a_process_cannot_fork(wherry, tmp_path):
    def up(*flags):
        command = [sys.executable, "-c", AS_ON_MACOS, "up", "--detach", "--runtime", "simulated", *flags]
        return subprocess.run(command, env=wherry.variables, capture_output=True, text=True)

    refused = up("--nodes", "-1")
    assert (refused.returncode, refused.stderr.count("wherry: ")) == (1, 1)
    assert "nodes" in refused.stderr

    assert up("--port", "0").stdout.startswith("wherry is ready at https://127.0.0.1:")
    assert "1 of 1 ready" in wherry("status")


def test_a_first_start_that_fails_records_nothing_and_its_warnings_reach_the_terminal(wherry, tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text("import logging\ndef setup(_):\n    logging.warning('take care')\n    raise ValueError('no')\n")

    failed = wherry.run("up --detach --runtime simulated --port 0 --nodes 3 --plugin", plugin)

    assert "Warning: take care\n" in failed.stderr
    assert failed.stderr.endswith("ValueError: no.\n")
    assert "there is no cluster" in wherry.refused("status")
    assert "with 1 simulated node." in wherry("up --detach --runtime simulated --port 0")
