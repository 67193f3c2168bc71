"""Boots one guest for this checkout, copies the checkout into it, and runs commands there over SSH."""

import asyncio
import hashlib
import json
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from tools.matrix.images import CACHE, Image
from tools.matrix.programs import CHECKOUT, MatrixError, output_of, say
from wherry.host import processes

# What each variant adds to the kernel's command line. With none, Debian has AppArmor and no firewall.
VARIANTS = {
    "firewalld": "systemd.wants=firewalld.service",
    "ufw": "systemd.wants=ufw.service",
    "docker": "systemd.wants=docker.service",
    "selinux": "security=selinux enforcing=1",
}
_KERNEL_ARGUMENTS = "root=/dev/vda rw console=ttyS0 quiet mitigations=off fsck.mode=skip"
_HOME = CACHE / "guests" / hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:8]
_RECORD = _HOME / "guest.json"
_CONSOLE = _HOME / "console.log"
_PID = _HOME / "qemu.pid"
_BOOT_SECONDS = 3600  # By the host's clock, which goes on while a busy host keeps the guest waiting.


def _accelerator() -> list[str]:
    """Choose KVM if the processor can virtualize, and else emulation.

    An emulated guest's clock counts instructions, one to a nanosecond. So it is a slow machine, but a steady one,
    however busy the host is.
    """
    if Path("/dev/kvm").exists() and {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split()):
        return ["-accel", "kvm", "-cpu", "host"]
    return ["-accel", "tcg,tb-size=1024", "-cpu", "Nehalem", "-icount", "shift=0"]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _qemu() -> list[int]:
    return list(processes.processes_with("-pidfile", str(_PID)))


def stop() -> None:
    """End this checkout's guest, if it has one. All that was written in it is lost."""
    for pid in _qemu():
        asyncio.run(processes.end(pid, 5))


@dataclass(frozen=True)
class Guest:
    suite: str
    port: int

    @classmethod
    def running(cls) -> Self:
        if not _qemu():
            raise MatrixError("no guest runs. Start one with `python -m tools.matrix start SUITE`")
        return cls(**json.loads(_RECORD.read_text()))

    @classmethod
    def start(cls, suite: str, variants: Sequence[str]) -> Self:
        """Boot a fresh guest in place of any that runs, and return once it has started its services."""
        image = Image(suite)
        image.build()
        stop()
        say(f"Booting {' with '.join([f'Debian {suite}', *variants])}")
        guest = cls(suite, _free_port())
        _HOME.mkdir(0o700, parents=True, exist_ok=True)
        _RECORD.write_text(json.dumps(asdict(guest)))
        output_of(
            *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-daemonize", "-pidfile", _PID),
            *(*_accelerator(), "-smp", "1", "-m", "3G", "-serial", f"file:{_CONSOLE}", "-device", "virtio-rng-pci"),
            *("-kernel", image.boot_file("vmlinuz"), "-initrd", image.boot_file("initrd.img")),
            *("-append", " ".join([_KERNEL_ARGUMENTS, *(VARIANTS[name] for name in variants)])),
            *("-drive", f"file={image.disk},format=raw,if=virtio,snapshot=on"),
            # With `restrict`, no packet leaves the guest but the replies to this one port.
            *("-nic", f"user,model=virtio-net-pci,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{guest.port}-:22"),
        )
        guest._await_boot()
        return guest

    def _await_boot(self) -> None:
        deadline = time.monotonic() + _BOOT_SECONDS
        command = [*self._ssh("root"), "-o", "ConnectTimeout=60", "guest", "systemctl is-system-running --wait; true"]
        while subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode:
            if not _qemu() or time.monotonic() > deadline:
                raise MatrixError(f"the guest did not boot. See {_CONSOLE}")
            time.sleep(1)

    def _ssh(self, user: str) -> list[str]:
        options = {
            "HostName": "127.0.0.1",
            "Port": self.port,
            "User": user,
            "IdentityFile": Image(self.suite).key,
            "IdentitiesOnly": "yes",
            "BatchMode": "yes",
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": "/dev/null",
            "LogLevel": "ERROR",
        }
        return ["ssh", "-F", "none", *(f"-o{name}={value}" for name, value in options.items())]

    def copy_checkout(self, user: str) -> None:
        """Make ~/wherry hold what a clone would, with the changes that are not yet committed.

        The guest's own Python compiles it first, on the host.
        """
        clone = _HOME / self.suite
        _mirror_checkout(clone)
        Image(self.suite).run("python3 -m compileall -q /mnt/src /mnt/tools /mnt/examples", mounting=clone)
        shell = shlex.join(self._ssh(user))
        kept = ("--exclude=/.venv*", "--filter=protect *.pyc")
        output_of("rsync", "-rlpt", "--delete", *kept, "--rsh", shell, f"{clone}/", "guest:wherry")

    def run(self, user: str, command: str) -> int:
        """Run a shell command in ~/wherry, in a login session of its own, and return its status.

        With no command, it is an interactive shell.
        """
        terminal = [] if command else ["-t"]
        line = f"cd wherry && exec bash --login {'-c ' + shlex.quote(command) if command else ''}"
        return subprocess.run([*self._ssh(user), *terminal, "guest", line]).returncode


def _mirror_checkout(clone: Path) -> None:
    listing = output_of("git", "-C", CHECKOUT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    wanted = {clone / name: CHECKOUT / name for name in listing.split("\0") if (CHECKOUT / name).is_file()}
    for copy in clone.rglob("*"):
        if copy.is_file() and copy not in wanted and copy.suffix != ".pyc":
            copy.unlink()
    for copy, original in wanted.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(original, copy)
