"""What is done to the processes. Each fault heals before it returns."""

import random
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tools.robustness.history import History
from tools.robustness.rig import Rig
from tools.robustness.servers import until
from tools.robustness.traffic import traffic

_WRITES_BETWEEN = 25


@dataclass
class Faults:
    rig: Rig
    history: History
    rng: random.Random

    def progress(self) -> None:
        """Waits until some more writes, all begun after now, have been acknowledged."""
        now, start, writes = time.monotonic(), len(self.history.writes), self.history.writes
        until(lambda: sum(each.outcome == "done" and each.began > now for each in writes[start:]) >= _WRITES_BETWEEN)

    def kill_server(self) -> None:
        server = self.rng.choice(self.rig.servers)
        server.stop()
        if self.rig.members:
            self.progress()
        server.start()

    def pause_server(self) -> None:
        with self.rng.choice(self.rig.servers).paused():
            if self.rig.members:
                self.progress()
            else:  # Until a client has given up on a write, which then goes on all the same.
                start, writes = len(self.history.writes), self.history.writes
                deadline = time.monotonic() + 2
                until(lambda: any(each.outcome == "unknown" for each in writes[start:]) or time.monotonic() > deadline)

    def _etcd_leader(self) -> int:
        return until(lambda: [side for side, member in enumerate(self.rig.members) if member.leads()])[0]

    def kill_etcd_leader(self) -> None:
        leader = self.rig.members[self._etcd_leader()]
        leader.kill()
        self.progress()
        leader.start()
        leader.wait_until_ready()

    def partition(self) -> None:
        """etcd's leader and one server are cut off from the rest, but not from each other or from the clients."""
        side = self._etcd_leader()
        with self.rig.network.cut_off(side):
            status, reply = self.rig.servers[side].api.attempt("GET", "/api/v1/namespaces/default")
            assert status == 503, f"a server without a quorum answered {status}: {reply}"
            self.progress()
        until(lambda: self.rig.servers[side].api.attempt("GET", "/readyz")[0] == 200)

    def forget(self) -> None:
        """Planted, to show that the checker sees it: a disk that loses writes which it has called durable."""
        (server,) = self.rig.servers
        server.stop()
        earlier = shutil.copytree(
            server.directory, server.directory.with_suffix(".earlier"), ignore=lambda *_: ["stop"]
        )
        server.start()
        self.progress()
        server.stop()
        shutil.rmtree(server.directory)
        earlier.rename(server.directory)
        server.start()


Fault = Callable[[Faults], None]
OF_SQLITE: tuple[Fault, ...] = (Faults.kill_server, Faults.pause_server)
OF_ETCD: tuple[Fault, ...] = (*OF_SQLITE, Faults.kill_etcd_leader, Faults.partition)


def endure(rig: Rig, faults: Iterable[Fault], seed: int) -> History:
    """The seed fixes the choices of clients and faults. How they interleave is up to the machine."""
    with traffic([server.api for server in rig.servers], seed) as history:
        doer = Faults(rig, history, random.Random(seed))
        doer.progress()
        for fault in faults:
            fault(doer)
            doer.progress()
    for server in rig.servers:
        assert server.is_running, f"a server has crashed: see {server.log}"
        assert "Traceback" not in server.log.read_text(), f"a server met a fault of its own: see {server.log}"
    return history
