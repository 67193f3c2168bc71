"""What keeps the simulation working on Windows and macOS, as far as Linux can show it."""

import json
import subprocess
import sys

import pytest

LINUX_ONLY = ("wherry.host.mounts", "wherry.host.syscalls", "wherry.host.inotify")
UNIX_ONLY = ("fcntl", "grp", "pwd", "resource", "termios", "uvloop", "wherry.system.posix", *LINUX_ONLY)
AS_ON_MACOS = f"""
import json, sys
sys.modules.update(dict.fromkeys({LINUX_ONLY}), pyrage=None)  # Windows on Arm lacks the last.
from wherry.system import system
system.CAN_FORK = False
from wherry.cli import main
print(*[main(arguments) for arguments in json.loads(sys.argv[1])])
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


@pytest.mark.waits
def test_the_commands_work_without_fork_and_without_what_only_linux_has(wherry, tmp_path):
    up = ("up", "--detach", "--runtime", "simulated")
    backup = str(tmp_path / "backup.zip")
    statuses = {
        (*up, "--nodes", "-1"): "1",
        (*up, "--port", "0"): "0",
        ("status",): "0",
        ("backup", "create", backup, "--recipient", "age1"): "1",
        ("backup", "create", backup): "0",
        ("down",): "0",
        ("backup", "restore", backup, "--yes"): "0",
        ("reset", "--yes"): "0",
    }

    command = [sys.executable, "-c", AS_ON_MACOS, json.dumps(list(statuses))]
    done = subprocess.run(command, env=wherry.variables, capture_output=True, text=True)

    assert done.stdout.splitlines()[-1].split() == list(statuses.values()), done.stderr
    assert done.stdout.startswith("wherry is ready at https://127.0.0.1:")
    assert "1 of 1 ready" in done.stdout
    _, of_nodes, of_backup = done.stderr.split("wherry: ")
    assert "nodes" in of_nodes
    assert "needs pyrage" in of_backup


def test_a_first_start_that_fails_records_nothing_and_its_warnings_reach_the_terminal(wherry, tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text("import logging\ndef setup(_):\n    logging.warning('take care')\n    raise ValueError('no')\n")

    failed = wherry.run("up --detach --runtime simulated --port 0 --nodes 3 --plugin", plugin)

    assert "Warning: take care\n" in failed.stderr
    assert failed.stderr.endswith("ValueError: no.\n")
    assert "there is no cluster" in wherry.refused("status")
    assert "with 1 simulated node." in wherry("up --detach --runtime simulated --port 0")
