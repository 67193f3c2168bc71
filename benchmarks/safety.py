"""What the safety of data costs: checksums in a create, and memory in a backup of large volumes.

python -m benchmarks.safety [--creates 2000] [--gibibytes 5] [--files 20000]
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tools.robustness.rig import started
from tools.robustness.servers import Server, exchange
from wherry.store.journals.sqlite import database, tables
from wherry.store.journals.sqlite.acknowledged import AcknowledgedWrites

POD = {
    "metadata": {"generateName": "p-"},
    "spec": {"schedulerName": "none", "containers": [{"name": "main", "image": "app:1"}]},
}
MIB = 2**20
# The peak that `wait4` gives would count this process's memory too.
WITH_PEAK = "from wherry.cli import main; assert main() == 0; print(open('/proc/self/status').read())"


def cpu_of(pid):
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def create_seconds(server, count):
    """The server's CPU for each create of a pod, one after another, with no scheduler taking an interest."""
    pid = (server.directory / "wherry.pid").read_text().strip()
    with closing(server.api.connect(60)) as connection:
        began = cpu_of(pid)
        for _ in range(count):
            assert exchange(connection, "POST", "/api/v1/namespaces/default/pods", POD)[0] == 201
        return (cpu_of(pid) - began) / count


def checksum_seconds(path, records):
    """The CPU, for each write, of all that notices damage: two checksums, and the note of the write."""
    head = tables.Head.of(1, [])
    with closing(AcknowledgedWrites(path)) as acknowledged:
        began = time.process_time()
        for record in records:
            tables.row_of(record)
            head.after(record, 0).row()
            acknowledged.note([record])
        return (time.process_time() - began) / len(records)


def fill(volume, size, files):
    """Half in one file, and half in many. None of it can be compressed."""
    volume.mkdir(parents=True)
    with (volume / "large").open("wb") as file:
        for _ in range(size // 2 // MIB):
            file.write(os.urandom(MIB))
    for number in range(files):
        (folder := volume / str(number // 1000)).mkdir(exist_ok=True)
        (folder / str(number)).write_bytes(os.urandom(size // 2 // files))


def peak_of(*words):
    """The peak resident memory of a command in MiB, and its seconds."""
    began = time.perf_counter()
    command = [sys.executable, "-c", WITH_PEAK, *map(str, words)]
    status = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--creates", type=int, default=2000)
    parser.add_argument("--gibibytes", type=float, default=5)
    parser.add_argument("--files", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with started(server := Server(folder / "data", "--nodes", "0")):
            create = create_seconds(server, options.creates)
            server.stop(signal.SIGTERM)
        path = server.directory / "state.db"
        pods = [record for record in database.read(path)[1] if record.address.collection == "pods"]
        checksums = checksum_seconds(path, pods)
        print(f"A create takes {create * 1e6:.0f} µs of CPU, and its checksums {checksums / create:.1%} of that")

        fill(server.directory / "volumes" / "pvc-1", int(options.gibibytes * 2**30), options.files)
        backup = "backup", "create", "--data-dir", server.directory
        bare, _ = peak_of(*backup, folder / "bare.zip", "--no-volumes")
        whole, seconds = peak_of(*backup, folder / "whole.zip")
        restored, restore_seconds = peak_of("backup", "restore", folder / "whole.zip", "--data-dir", folder / "drill")
        print(f"A restore takes {restore_seconds:.0f} s, and {restored:.0f} MiB")
        print(f"A backup takes {seconds:.0f} s, and {whole:.0f} MiB against {bare:.0f} without its volumes")


if __name__ == "__main__":
    main()
