"""Makes, enters and ends the namespaces in which a user is root."""

import asyncio
import fcntl
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from wherry.datadir.directory import DataDirectory
from wherry.files import write_private
from wherry.frozen import Frozen
from wherry.host import facts, holders, processes, syscalls
from wherry.host.profile import HostProfile
from wherry.kubelet.layout import Layout
from wherry.rootless import delegation, filesystem, ids

_UNSHARE = ("unshare", "--user", "--mount", "--net", "--uts", "--ipc", "--propagation=slave")
_NS_GET_PARENT = 0xB702
_THREAD_TRIES, _THREAD_PAUSE_SECONDS = 500, 0.01


class Holder(Frozen):
    """The idle process that keeps a set of namespaces."""

    pid: int
    birth: str  # Tells it from a later process with the same id.
    user_namespace: int

    @classmethod
    def start(cls, name: str, *, is_delegated: bool = False) -> "Holder":
        """Make new namespaces, with the user's ids mapped. Raises OSError."""
        entry = list(_UNSHARE)
        if is_delegated:
            entry = [*delegation.in_new_scope(f"{name}-{os.getpid()}"), *entry, "--cgroup"]
        pid = holders.start(f"user namespace of {name}", entry=entry)
        holder = cls(pid, _birth_of(pid), Path(f"/proc/{pid}/ns/user").stat().st_ino)
        try:
            ids.map_into(pid)
        except OSError:
            holder.end()
            raise
        return holder

    @classmethod
    def of_new_network(cls, name: str) -> "Holder":
        """Make a network namespace alone, as root of the present user namespace. Raises OSError."""
        pid = holders.start(f"network of {name}", entry=["unshare", "--net"])
        return cls(pid, _birth_of(pid), Path(f"/proc/{pid}/ns/user").stat().st_ino)

    def is_alive(self) -> bool:
        return _birth_of(self.pid) == self.birth

    def end(self) -> None:
        asyncio.run(processes.end(self.pid, 0))

    def namespace(self, kind: str) -> Path:
        return Path(f"/proc/{self.pid}/ns/{kind}")

    def enter(self, *kinds: str) -> None:
        """Take the calling thread into these namespaces. Raises OSError."""
        with ExitStack() as stack:
            files = [stack.enter_context(self.namespace(kind).open("rb")) for kind in kinds]
            for file in files:
                syscalls.enter_namespace(file.fileno())

    def has_cgroups(self) -> bool:
        return not self.namespace("cgroup").samefile("/proc/self/ns/cgroup")


def _birth_of(pid: int) -> str:
    """Return the boot and the moment in which a process began, or nothing if it has ended."""
    fields = facts.text_of(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if not fields or fields[0] == "Z":
        return ""
    return f"{facts.first_line('/proc/sys/kernel/random/boot_id')} {fields[19]}"


def _become_root(holder: Holder, *further: str) -> None:
    """Enter all but the network's namespace, and stay in the working directory."""
    for _ in range(_THREAD_TRIES):  # A thread lingers for a moment after it is joined, and the kernel allows none.
        if len(os.listdir("/proc/self/task")) == 1:  # noqa: PTH208
            break
        threading.Event().wait(_THREAD_PAUSE_SECONDS)
    here = Path("/proc/self/cwd").readlink()
    holder.enter("user", "mnt", "uts", "ipc", *further)
    with suppress(OSError):  # It has been deleted, or was never the user's to enter.
        os.chdir(here)


def _profile(why_no_cgroups: str) -> HostProfile:
    """Return the profile of new namespaces. Only a process outside them knows whose ids they have."""
    return HostProfile(is_rootless=True, why_no_cgroups=why_no_cgroups, highest_id=min(map(ids.count, ids.KINDS)))


class ClusterNamespaces(Frozen):
    """The namespaces of one cluster, which last from `wherry up` to `wherry down`. Each method raises OSError."""

    directory: DataDirectory

    @property
    def name(self) -> str:
        return Layout(self.directory.path).name

    def _last_holder(self) -> Holder | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self.directory.rootless_record.read_bytes(), type=Holder)
        return None

    def holder(self) -> Holder | None:
        last = self._last_holder()
        return last if last and last.is_alive() else None

    def enter_to_run(self) -> Holder:
        """Become root in the namespaces, which are made if need be. The caller holds the directory's lock."""
        holder = self.holder()
        if HostProfile.current().is_rootless:  # After a restart.
            if not holder:
                raise OSError("the process that kept the cluster's namespaces has ended. Run `wherry up`")
            return holder
        if not holder:
            return self._create()
        if has_cgroups := holder.has_cgroups():
            delegation.join(holder.pid)
        _become_root(holder, *["cgroup"] * has_cgroups)
        return holder

    def _create(self) -> Holder:
        self.end()  # If the last holder was killed, its containers cannot be adopted.
        self.directory.node.mkdir(0o700, exist_ok=True)
        self.directory.rootless_record.touch(0o600)
        holder, scope, why_no_cgroups = self._start_holder()
        profile = _profile(why_no_cgroups)
        try:
            _become_root(holder, *["cgroup"] * bool(scope))
            filesystem.prepare(scope, self.directory.node / "kubelet-dir")
            profile.publish()
            write_private(self.directory.rootless_record, msgspec.json.encode(holder))
        except BaseException:
            _kill_all_in(holder.user_namespace)
            raise
        return holder

    def _start_holder(self) -> tuple[Holder, Path | None, str]:
        """Return a new holder, with either the folder of its delegated scope or why it has none."""
        if obstacle := delegation.obstacle():
            return Holder.start(self.name), None, str(obstacle)
        try:
            return *self._start_in_scope(), ""
        except OSError as error:
            return Holder.start(self.name), None, f"systemd's user manager gave no cgroup ({error})"

    def _start_in_scope(self) -> tuple[Holder, Path]:
        holder = Holder.start(self.name, is_delegated=True)
        try:
            scope = delegation.move_to_leaf(holder.pid)
            # Without a process in the login session, systemd would end the scope when the user logs out.
            entry = ["nsenter", f"--target={holder.pid}", "--user", "--preserve-credentials"]
            holders.start(f"login session of {self.name}", entry=entry)
            delegation.join(holder.pid)
        except BaseException:
            _kill_all_in(holder.user_namespace)
            raise
        return holder, scope

    def enter_to_visit(self, *, with_network: bool) -> None:
        """Become root in the namespaces or, if there are none, in others that end with this process."""
        network = ["net"] * with_network
        if holder := self.holder():
            _become_root(holder, *network)
            return
        profile = _profile("the cluster is not running")
        with temporary_holder(f"a command in {self.name}") as holder:
            _become_root(holder, *network)
        filesystem.prepare(None, None)
        profile.publish()

    def profile(self) -> HostProfile | None:
        holder = self.holder()
        return HostProfile.of(Path(f"/proc/{holder.pid}/root")) if holder else None

    def end(self) -> None:
        """Kill every other process in the namespaces, which takes their mounts, links and rules along."""
        last = self._last_holder()
        if not last:
            return
        if last.is_alive() or self._has_survivors(last):
            _kill_all_in(last.user_namespace)
        self.directory.rootless_record.write_bytes(b"")

    def _has_survivors(self, last: Holder) -> bool:
        """Tell whether the namespace has outlived its holder. Its number alone may since have gone to another."""
        names = [self.name, *(Layout(folder).name for folder in self.directory.node_folders())]
        lines = (facts.text_of(f"/proc/{pid}/cmdline") for pid in _processes_in(last.user_namespace))
        return any(mark in line for line in lines for mark in (*names, f"{self.directory.node}/"))


@contextmanager
def temporary_holder(name: str) -> Iterator[Holder]:
    holder = Holder.start(name)
    try:
        yield holder
    finally:
        holder.end()


def _kill_all_in(user_namespace: int) -> None:
    while victims := set(_processes_in(user_namespace)) - {os.getpid()}:
        asyncio.run(_kill(victims))


async def _kill(pids: Iterable[int]) -> None:
    await asyncio.gather(*(processes.end(pid, 0) for pid in pids))


def _processes_in(user_namespace: int) -> Iterator[int]:
    """Yield the living processes of a user namespace, and of those within it."""
    for folder in Path("/proc").glob("[0-9]*"):
        if user_namespace in _user_namespaces_of(folder) and _birth_of(int(folder.name)):
            yield int(folder.name)


def _user_namespaces_of(process: Path) -> list[int]:
    found = []
    with ExitStack() as stack, suppress(OSError):  # The kernel refuses to go above the caller's own.
        descriptor = os.open(process / "ns/user", os.O_RDONLY)
        while True:
            stack.callback(os.close, descriptor)
            found.append(os.fstat(descriptor).st_ino)
            descriptor = fcntl.ioctl(descriptor, _NS_GET_PARENT)
    return found
